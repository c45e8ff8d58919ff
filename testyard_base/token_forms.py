"""The secrets that nobody declared: tokens known by their shape, and passwords known by their context.

Each form is a cue that is cheap to look for, and a pattern whose last group is the secret. No pattern takes
the markup of XML or JSON with it.
"""

_PLAIN = rb"[\w+/=.~!@#%^*$-]"
_QUOTE = rb"(?:\\?[\"']|&quot;|&#3[49];|&apos;)"
_NAME = rb"(?i:pass(?:word|wd|phrase)|secret|token|(?:api|access|secret|private|account)[_.-]?key)"
_SHOUTED_NAME = (
    rb"(?:PASS(?:WORD|WD|PHRASE)|(?:_|SSH)PASS|_PWD|SECRET|TOKEN|API_?KEY|(?:ACCESS|SECRET|PRIVATE)_KEY)"
)
_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=\dm))"  # also after an escaped newline or a colour code
_NO_REFERENCE = rb"(?!\$[{(]|\$[A-Z_]+\b|\*\*\*|/|\{\{|\[\w+\])"  # a variable, a mask, a path or a template

# A value without quotes takes punctuation too, unless that ends it or begins the next `name=`.
_PUNCTUATION = rb"(?:&(?:amp|lt|gt);|&(?!(?:#\w+|quot|apos);)|[;,:?|])"
_BARE = rb"(?:%s|[\x80-\xff]|%s++(?!(?:User )?\w{1,30}=[^=\s])(?=[^\s\"'<>\\]))" % (_PLAIN, _PUNCTUATION)
_BRACKETED = rb"(?:%s|[(\[{]|[)\]}]++(?=%s|[&|]))" % (_BARE, _PLAIN)
# A value in quotes takes all but what shows that the quote was not its own, and that its text has ended.
_INSIDE = rb"""(?:'\\''|(?!\1|</|<!|\]\]>|"[\s,:}\]>/])(?:[^\\\x00-\x1f]|\\[^n\n]))"""
_HAS_DIGIT_AND_LETTER = rb"(?=%s{0,64}\d)(?=%s{0,64}[A-Za-z])"


def _quoted(shortest: int, condition: bytes = b"") -> bytes:
    value = rb"(%s{%d,2048}+)" % (_INSIDE, shortest)
    return rb"(%s)(?![\s,:}\]>])%s%s%s\1" % (_QUOTE, _NO_REFERENCE, condition, value)


def _bare(shortest: int, character: bytes = _BRACKETED) -> bytes:
    return rb"%s(%s{%d,2048}+)" % (_NO_REFERENCE, character, shortest)


_TOKENS = (
    (rb"gh[pousr]_\w{8}|github_pat_", rb"(gh[pousr]_[A-Za-z0-9]{20,255}|github_pat_\w{20,255})"),
    (rb"gl(?:pat|rt|dt|ptt|cbt)-", rb"(gl(?:pat|rt|dt|ptt|cbt)-[\w-]{16,255}(?:\.\w{2}\.\w{9})?)"),
    (rb"AKIA|ASIA", rb"(A[KS]IA[A-Z0-9]{16})(?![A-Z0-9])"),
    (rb"xox[abeprs]-", rb"(xox[abeprs]-[\w-]{10,255})"),
    (rb"hooks\.slack\.com", rb"hooks\.slack\.com/services/([\w/]{20,255})"),
    (rb"sk-[\w-]{8}", _START + rb"(sk-(?=[\w-]{0,64}[A-Z\d])[\w-]{20,255})"),
    (rb"[sr]k_(?:live|test)_", rb"([sr]k_(?:live|test)_[A-Za-z0-9]{16,255})"),
    (rb"AIza", rb"(AIza[\w-]{35})"),
    (rb"npm_\w{8}|hf_\w{8}|pypi-AgE", rb"((?:npm|hf)_[A-Za-z0-9]{34,255}|pypi-AgE[\w-]{50,1024})"),
    (rb"\.eyJ", rb"(eyJ[\w-]{8,1024}\.eyJ[\w-]{4,8192}\.[\w-]{0,2048})"),
    (rb"://[\w.%+-]*:[^\s/]+@", rb"://[\w.%+-]{0,128}:([^\s/\"'<>\\]{1,512})@"),
    (rb"(?i:bearer) ", rb"(?i:bearer) (?=%s{0,64}[\d_.-])(%s{16,8192})" % (_PLAIN, _PLAIN)),
    (
        rb"(?i:authorization)",
        rb"(?i:authorization%s?[:=] ?%s?(?:basic|bearer|token)) (%s{6,8192})" % (_QUOTE, _QUOTE, _PLAIN),
    ),
)

_IS = rb"%s? ?(?:=>|=&gt;|[:=]) ?" % _QUOTE
_ASSIGNMENTS = (
    (
        _SHOUTED_NAME + rb"[=:\"'\\& ]",
        rb"%s(?:%s%s|=%s?%s)" % (_SHOUTED_NAME, _IS, _quoted(4), _QUOTE, _bare(6)),
    ),
    # `set -x` puts its quotes around the name as well.
    (_SHOUTED_NAME + b"=", rb"(')\w{0,64}%s=%s(%s{4,2048}+)'" % (_SHOUTED_NAME, _NO_REFERENCE, _INSIDE)),
    # In lower case a name is often source code or prose, so the value must hold a digit and a letter.
    (
        _NAME + rb"(?:\\?[\"']|&[#\w]+;)? ?[:=]",
        rb"%s%s(?:%s|%s?%s%s(?![(\[]))"
        % (
            _NAME,
            _IS,
            _quoted(7, _HAS_DIGIT_AND_LETTER % ((rb"(?:(?!\1)\S)",) * 2)),
            _QUOTE,
            _HAS_DIGIT_AND_LETTER % (_BARE, _BARE),
            _bare(7, _BARE),
        ),
    ),
    (rb"(?i:identified (?:by|with)) ", rb"(?i:identified (?:with \w+ )?by) " + _quoted(4)),
)

_NEXT = rb"(?:%s?,? +|%s,)" % (_QUOTE, _QUOTE)  # between the words of a command line, or of a list
_PROSE = rb"(?!(?:option|flag|argument|parameter|value|requires|required|must|cannot|with|when|instead)\b)"
_ARGUMENT = rb"(?:%s|(?![-\[]|[A-Z_]+\b)%s%s)" % (_quoted(4), _PROSE, _bare(4))
_OPTION = rb"(?:pass(?:word|wd|phrase)?|storepass|keypass|secret|token|(?:api|access|secret)-?key)"
# Elsewhere the same letters name a port, a user or a folder.
_SHORT_OPTIONS = (
    (rb"ipmitool|sqlcmd|mosquitto_[ps]ub", rb"-P", _NEXT + b"?"),
    (rb"sshpass", rb"-p", _NEXT + b"?"),
    (rb"(?:docker|podman|registry|az|oc) login|racadm|mongo(?:sh|dump|restore)?", rb"-p", _NEXT),
    (rb"mysql(?:admin|dump|import|check|slap|test)?|mariadb(?:-admin|-dump)?|obclient", rb"-p", b""),
    (rb"redis-cli|valkey-cli", rb"-a", _NEXT),
    (rb"ldap(?:search|add|modify|delete|whoami)", rb"-w", _NEXT),
    (rb"curl", rb"(?:-u|--user)", rb"%s?%s?[\w.@-]{0,128}:" % (_NEXT, _QUOTE)),
    (rb"openssl", rb"-pass(?:in|out|word)?", rb"%s%s?pass:" % (_NEXT, _QUOTE)),
)
_COMMAND_LINES = (
    (
        rb"-%s[ =\"'&\\]" % _OPTION,
        rb"(?<![\w-])(?:--(?:(?!no-|ask-)[a-z]{1,20}-){0,3}|-(?!pass\b))%s(?:=|%s)(?!pass:|env:|file:)%s"
        % (_OPTION, _NEXT, _ARGUMENT),
    ),
    *(
        (
            rb"(?:%s)[ \"'&\\](?:.{0,400}?[ \"';])?%s" % (program, option),
            rb"\b(?:%s)(?=[ \"'&\\])(?:(?! [|&;]|; |\\n).){0,400}?[ \"';]%s%s%s"
            % (program, option, then, _ARGUMENT),
        )
        for program, option, then in _SHORT_OPTIONS
    ),
)

_KEY = rb"\b(?:name|key)\"?[=:] ?[\"'][\w.-]{0,100}(?:%s|%s)[\"']" % (_NAME, _SHOUTED_NAME)
_VALUE = rb"\bvalue\"?[=:] ?" + _quoted(4, rb"(?!(?:true|false|null)\1)")
_KEY_END = rb"(?:%s|_PASS|_PWD)[\"']" % _NAME
_PROPERTIES = (
    (_KEY_END + rb",? +\"?value|" + _KEY_END + rb",\"value", rb"%s,? *\"?%s" % (_KEY, _VALUE)),
    (_KEY_END + rb" ?/?>", rb"%s +%s|%s>(?!\s)([^<\n]{4,2048})</(?:entry|property)>" % (_VALUE, _KEY, _KEY)),
    (_NAME + rb">", rb"<[\w.:-]{0,64}%s>%s([^<\s]{4,2048})</" % (_NAME, _NO_REFERENCE)),
)

FORMS = (*_TOKENS, *_ASSIGNMENTS, *_COMMAND_LINES, *_PROPERTIES)
