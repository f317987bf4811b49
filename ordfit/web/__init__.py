"""The pages of the service: the form that fits a model, the list of jobs, and a job's progress."""
