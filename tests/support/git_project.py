"""A real git repository to commit to."""

import subprocess


class GitProject:
    def __init__(self, folder, files=None):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        if files:
            self.commit(files)

    def git(self, *arguments):
        identity = ("-c", "user.name=dev", "-c", "user.email=dev@example.com", "-c", "commit.gpgsign=false")
        command = ["git", "-C", self.folder, *identity, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, files, message="Change", author="dev <dev@example.com>"):
        """Writes the files (None deletes one), and returns the commit."""
        for name, text in files.items():
            path = self.folder / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message, "--author", author)
        return self.git("rev-parse", "HEAD")
