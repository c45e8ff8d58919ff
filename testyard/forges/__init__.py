"""GitLab and GitHub."""
