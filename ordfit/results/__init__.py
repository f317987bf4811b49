"""What a fit says: estimates under the user's names and labels."""
