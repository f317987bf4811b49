"""From a design to posterior draws, through CmdStan."""
