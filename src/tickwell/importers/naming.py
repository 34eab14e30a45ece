"""Names for crontab lines, which have none."""

import re

from tickwell.model.ids import stable_hash

_PREPARATIONS = {"cd", "[", "[[", "test", "export", "source", ".", "sleep", "umask", "command"}
_WRAPPERS = {"env", "exec", "nice", "ionice", "nohup", "timeout", "chronic", "sudo", "flock"}
_RUNS_ITS_ARGUMENT = re.compile(r"(ba|da|z)?sh|python[0-9.]*|php[0-9.]*|perl|ruby|node|curl|wget")
_NOT_A_PROGRAM = re.compile(r"-.*|\w+=.*|[0-9]+[smhd]?|.*[./]lock(/.*)?|/dev/null")


def name_for(command: str, *identity: str) -> str:
    """Such as `prune-cache-3fa9c1`. It depends on no other line, so edits elsewhere leave it be."""
    slug = re.sub(r"[^a-z0-9]+", "-", _subject(command).lower())[:40].strip("-")
    return f"{slug or 'job'}-{stable_hash('crontab', command, *identity) % 16**6:06x}"


def _subject(command: str) -> str:
    """The program that does the work, with its script or URL. Other arguments may be passwords."""
    for step in re.split(r"&&|\|\||[;|]", command):
        words = [word.strip("\"'(){}") for word in step.split()]
        words = [word for word in words if word and not _NOT_A_PROGRAM.fullmatch(word)]
        while words and _base(words[0]) in _WRAPPERS:
            del words[0]
        if not words or words[0] in _PREPARATIONS:
            continue
        program = _base(words[0])
        if not _RUNS_ITS_ARGUMENT.fullmatch(program):
            return program
        if program in ("curl", "wget"):
            urls = [word for word in words[1:] if word.startswith(("http", "$")) and "/" in word]
            page = _base(urls[0].partition("?")[0]) if urls else ""
            # A last segment that is not plain words may be a token.
            return f"{program}-{page}" if re.fullmatch(r"[a-z_-]{1,20}", page) else program
        return _base(words[1]) if len(words) > 1 else program
    return ""


def _base(path: str) -> str:
    return re.sub(r"\.(sh|py|php|pl|rb|js)$", "", path.rstrip("/").rpartition("/")[2])
