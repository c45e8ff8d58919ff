"""Wordings that are too loose to be signatures, and are believed only where the evidence points."""

import re

from failure_analysis.logs.signatures import Sign

_HINTS = {
    Sign.NETWORK: r"(?i:connect(?:ion)? timeout|read timed out|could not (?:create|open) (?:a )?connection"
    r"|could not transfer artifact|failed to fetch https?:|unable to connect to \w+\.[a-z]"
    r"|certificate (?:verify failed|has expired))|HTTP (?:[Ee]rror )?50[234]\b|keyserver receive failed",
    Sign.ACCESS: r"HTTP (?:[Ee]rror )?40[13]\b|40[13]:? \(?(?:Forbidden|Unauthorized)|returned error: 40[13]"
    r"|Permission to \S+ denied|Permission denied \(publickey|Authentication failed for|Bad credentials"
    r"|could not read Username|dubious ownership|pull access denied|access to the resource is denied"
    r"|npm (?:ERR!|error) code E(?:401|403|NEEDAUTH)|Host key verification failed",
    Sign.CHECKOUT: r"Remote branch \S+ not found|(?i:couldn't find remote ref)|reference is not a tree"
    r"|not our ref|[Rr]epository (?:'\S+' )?not found",
    Sign.DEPENDENCY: r"No matching distribution|Could not find a version that|ResolutionImpossible"
    r"|Unable to locate package|has no installation candidate|unmet dependencies|No match for argument"
    r"|Could not resolve (?:all \w+|dependenc)|Could not find (?:artifact|gem|compatible versions)"
    r"|Could NOT find \w|No matching version found|ERESOLVE|is not in (?:the npm|this) registry"
    r"|requirements could not be resolved|failed to select a version|no matching package named"
    r"|unresolved dependency|version solving failed|manifest (?:unknown|for \S+ not found)"
    r"|required but not available|No package '\S+' found|cannot find package \"|unknown revision",
    Sign.COMMAND: r"is (?:currently )?not installed|env: \S+ No such file|^make\S* \S+ Command not found",
    Sign.COMPILER: r"\(CompileError\)|(?:PHP )?Parse error: |(?i:syntax error)\b|Invalid CSS after"
    r"|Error: Undefined (?:variable|mixin)|\.swift:\d+:\d+: \w"
    r"|cannot find symbol|ld: cannot find|multiple definition of|Module not found: ",
    Sign.ASSERTION: r"_test\.go:\d+: \S|(?i:snapshots? (?:failed|mismatch|does not match))|Failure/Error: "
    r"|(?i:expected.* (?:to (?:be|have|match|include|contain)|but) )|(?:did not|was not) equal",
    Sign.LINT: r"\.\w+:\d+(?::\d+)?:? \[?(?:[A-Z]+\d{3,4}\b|[CWEF]: )|^Diff in \S+|\(Severity: \d\)"
    r"|(?i:not (?:properly |correctly )?formatted|incorrectly sorted)|files were modified by this hook",
    Sign.EXCEPTION: r"\*\* \((?:throw|exit)\)|Fatal error: +Uncaught",
}
_COMPILED = {sign: re.compile(pattern) for sign, pattern in _HINTS.items()}
_CHECKER = re.compile(
    r"(?i)(?<!s)(?<!sp)lint(?:er|ing)?\b|prettier|flake8|\bruff\b|rubocop|clippy|checkstyle|spotless|phpcs"
    r"|(?:go|rust|cargo |scala)fmt|clang-format|perlcritic|check[-_:]?format|format[-_:]?check"
)


def hinted(text: str) -> Sign | None:
    return next((sign for sign, pattern in _COMPILED.items() if pattern.search(text)), None)


def runs_a_checker(command: str) -> bool:
    """Whether a failed command is a linter or a formatter and nothing else, so its failure is a finding."""
    return bool(_CHECKER.search(command)) and not re.search(r"install|\btests?\b|&&|;", command)
