"""The `code` profile: change a repository in a sandbox, and hand back a patch with its proof."""
