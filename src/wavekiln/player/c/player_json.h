/* From a file's bytes to a tree of JSON. It accepts what Python's reader accepts, and has no
 * recursion. This is a part of the reader. */

/* Nodes lie in the order of the text. An object's children are keys and values in turn. */
typedef struct {
    uint32_t start;  /* in the text */
    uint32_t after;  /* the first node that is not inside this one */
    uint32_t parent;
    uint32_t count;  /* of entries or members */
} json_node;

enum { ABSENT, ROOT };

typedef struct {
    char *text; /* in which a zero follows the last character */
    size_t length;
    LIST(json_node) nodes;
    /* The first failure stays, and later calls give harmless values, so few callers need check. */
    wk_status status;
    player_problem_t *problem;
} document;

static void fail(document *doc, wk_status status, const char *format, ...) {
    va_list arguments;
    if (doc->status != WK_OK) return;
    doc->status = status;
    va_start(arguments, format);
    vsnprintf(doc->problem->text, sizeof doc->problem->text, format, arguments);
    va_end(arguments);
}

static void *resized(document *doc, void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    void *larger;
    if (needed <= *capacity || doc->status != WK_OK) return items;
    larger = needed < SIZE_MAX / 2 / item_bytes ? realloc(items, (needed + needed / 2) * item_bytes) : NULL;
    if (!larger) fail(doc, WK_OUT_OF_MEMORY, "there is not enough memory to read the file");
    else *capacity = needed + needed / 2;
    return larger ? larger : items;
}

/* Makes room for more items, and tells whether all is still well. */
#define RESERVE(doc, list, more)                                                                          \
    ((list).items = resized(doc, (list).items, &(list).capacity, (list).count + (more), sizeof *(list).items), \
     (doc)->status == WK_OK)

static int is_digit(char x) { return x >= '0' && x <= '9'; }
static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

static int hex_digit(char x) {
    return is_digit(x) ? x - '0' : (x | 32) >= 'a' && (x | 32) <= 'f' ? (x | 32) - 'a' + 10 : NONE;
}

static const char *after_space(const char *at) {
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') at++;
    return at;
}

/* ---- Encodings ---- */

/* The bytes of one character, and the place of its lowest byte among them. */
static size_t unit_bytes(const unsigned char *file, size_t size, size_t *lowest) {
    *lowest = 0;
    if (size >= 4 && !file[0] && !file[1]) return *lowest = 3, 4;
    if (size >= 2 && (!file[0] || (file[0] == 0xFE && file[1] == 0xFF))) return *lowest = 1, 2;
    if (size >= 2 && (!file[1] || (file[0] == 0xFF && file[1] == 0xFE)))
        return size >= 4 && !file[2] && !file[3] ? 4 : 2;
    return 1;
}

/* Nothing that is computed reads a character outside ASCII, so UTF-16 and UTF-32 lose those. */
static void decode(document *doc, const unsigned char *file, size_t size) {
    size_t lowest;
    const size_t unit = unit_bytes(file, size, &lowest);
    if (unit == 1) {
        const size_t mark = size >= 3 && !memcmp(file, "\xEF\xBB\xBF", 3) ? 3 : 0;
        memcpy(doc->text, file + mark, doc->length = size - mark);
    } else {
        for (size_t at = 0; at + unit <= size; at += unit) {
            uint32_t code = 0;
            for (size_t i = 0; i < unit; i++) code |= (uint32_t)file[at + (i ^ lowest)] << 8 * i;
            if (at || code != 0xFEFF) doc->text[doc->length++] = code < 128 ? (char)code : '?';
        }
        if (size % unit) doc->text[doc->length++] = '?';
    }
    doc->text[doc->length] = 0;
}

/* ---- Syntax ---- */

static void fail_in_syntax(document *doc, const char *at) {
    static const char *const impostors[][2] = {
        {"version https://git-lfs", "a Git LFS pointer; fetch its content with `git lfs pull`"},
        {"<", "an HTML or XML web page; download the raw file instead"},
        {"PK\3\4", "a ZIP archive; unpack it first"},
        {"\37\213", "a gzip archive; unpack it first"},
        {"RIFF", "a sound file, not a capture"},
    };
    const char *opening = after_space(doc->text), *end = doc->text + doc->length, *line_start = doc->text;
    long line = 1;
    for (size_t i = 0; i < sizeof impostors / sizeof *impostors; i++)
        if (starts_with(opening, impostors[i][0])) fail(doc, WK_DAMAGED_WEIGHTS, "the file is %s", impostors[i][1]);
    if (opening == end) fail(doc, WK_DAMAGED_WEIGHTS, "the file is empty");
    /* A cut may fall inside a word or a number. */
    if (at + strspn(at, "0123456789+-.eEtrufalsn") == end && doc->nodes.count > ROOT && !doc->nodes.items[ROOT].after)
        fail(doc, WK_DAMAGED_WEIGHTS, "the file is truncated: its JSON ends early");
    for (const char *each = doc->text; each < at; each++)
        if (*each == '\n') line++, line_start = each + 1;
    fail(doc, WK_DAMAGED_WEIGHTS, "the file is not valid JSON (line %ld, column %ld)", line, (long)(at - line_start) + 1);
}

static const char *after_string(document *doc, const char *at) {
    for (at++; *at != '"'; at++) {
        int is_valid = (unsigned char)*at >= ' ';
        if (*at == '\\') {
            is_valid = *++at && strchr("\"\\/bfnrtu", *at);
            for (int left = *at == 'u' ? 4 : 0; left && is_valid; left--) is_valid = hex_digit(*++at) != NONE;
        }
        if (!is_valid) return fail_in_syntax(doc, at), at;
    }
    return at + 1;
}

static const char *after_digits(const char *at) {
    while (is_digit(*at)) at++;
    return at;
}

static const char *after_number(document *doc, const char *start) {
    const char *digits = start + (*start == '-'), *whole = *digits == '0' ? digits + 1 : after_digits(digits);
    const char *at = whole;
    if (at == digits) return fail_in_syntax(doc, at), at;
    if (*at == '.' && is_digit(at[1])) at = after_digits(at + 1);
    if (*at == 'e' || *at == 'E') {
        const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        if (is_digit(*exponent)) at = after_digits(exponent);
    }
    if (at == whole && whole - digits > LIMIT_DIGITS)
        fail(doc, WK_DAMAGED_WEIGHTS, "the file holds a number with thousands of digits");
    return at;
}

/* Python writes the last three words, and they do no harm in a key that is not read. */
static const char *after_scalar(document *doc, const char *at) {
    static const char *const words[] = {"true", "false", "null", "NaN", "Infinity", "-Infinity"};
    if (*at == '"') return after_string(doc, at);
    if (!is_digit(at[*at == '-']))
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            if (starts_with(at, words[i])) return at + strlen(words[i]);
    return after_number(doc, at);
}

static char opening_of(const document *doc, uint32_t node) {
    return node == ABSENT ? 'n' : doc->text[doc->nodes.items[node].start];
}

static uint32_t add_node(document *doc, const char *at, uint32_t parent) {
    const uint32_t number = (uint32_t)doc->nodes.count;
    const json_node node = {(uint32_t)(at - doc->text), *at == '[' || *at == '{' ? 0 : number + 1, parent, 0};
    if (!RESERVE(doc, doc->nodes, 1)) return ABSENT;
    doc->nodes.items[doc->nodes.count++] = node;
    return number;
}

static const char *after_key(document *doc, const char *at, uint32_t object) {
    if (*at != '"') return fail_in_syntax(doc, at), at;
    add_node(doc, at, object);
    at = after_space(after_string(doc, at));
    if (*at != ':') return fail_in_syntax(doc, at), at;
    return after_space(at + 1);
}

static char closing_of(const document *doc, uint32_t node) { return opening_of(doc, node) == '[' ? ']' : '}'; }

static void parse(document *doc) {
    const char *at = after_space(doc->text);
    uint32_t open = ABSENT; /* the innermost list or object that has not ended */
    int depth = 0;
    add_node(doc, doc->text, ABSENT);
    while (doc->status == WK_OK) {
        uint32_t node;
        if (opening_of(doc, open) == '{') at = after_key(doc, at, open);
        if ((node = add_node(doc, at, open)) == ABSENT) return;
        doc->nodes.items[open].count++;
        if (*at == '[' || *at == '{') {
            if (++depth > LIMIT_JSON_DEPTH) fail(doc, WK_DAMAGED_WEIGHTS, "the file's JSON is nested too deeply");
            open = node;
            at = after_space(at + 1);
            if (*at != closing_of(doc, open)) continue;
        } else {
            at = after_space(after_scalar(doc, at));
        }
        for (; open != ABSENT && *at == closing_of(doc, open); at = after_space(at + 1), depth--) {
            doc->nodes.items[open].after = (uint32_t)doc->nodes.count;
            open = doc->nodes.items[open].parent;
        }
        if (open == ABSENT && at == doc->text + doc->length) return;
        if (open == ABSENT || *at != ',') fail_in_syntax(doc, at);
        else at = after_space(at + 1);
    }
}

static void read_document(document *doc, const unsigned char *file, size_t size) {
    size_t brackets = 0;
    if (size > LIMIT_FILE_BYTES) {
        fail(doc, WK_NOT_SUPPORTED, "the file is larger than %d MiB", LIMIT_FILE_BYTES >> 20);
        return;
    }
    for (size_t i = 0; i < size; i++) brackets += file[i] == '[' || file[i] == '{';
    if (brackets > LIMIT_BRACKETS)
        fail(doc, WK_NOT_SUPPORTED, "the file has %ld lists and objects; the limit is %d", (long)brackets, LIMIT_BRACKETS);
    else if (!(doc->text = malloc(size + 1))) fail(doc, WK_OUT_OF_MEMORY, "there is not enough memory to read the file");
    if (doc->status != WK_OK) return;
    decode(doc, file, size);
    parse(doc);
    if (doc->status == WK_OK && opening_of(doc, ROOT) != '{')
        fail(doc, WK_DAMAGED_WEIGHTS, "the file holds JSON, but not the object of a model");
}

/* ---- Values ---- */

typedef struct { char text[40]; } json_name;

/* The start of a string, which is longer than any name. Each odd character becomes a `?`. */
static json_name string_at(const document *doc, uint32_t node) {
    const char *at = doc->text + doc->nodes.items[node].start + 1;
    json_name name = {{0}};
    for (size_t i = 0; *at != '"' && i + 1 < sizeof name.text; i++, at++) {
        int code = (unsigned char)*at;
        if (code == '\\') {
            code = 0;
            for (int left = *++at == 'u' ? 4 : 0; left; left--) code = code * 16 + hex_digit(*++at);
        }
        name.text[i] = code >= ' ' && code < 127 ? (char)code : '?';
    }
    return name;
}

/* `strtod` would follow the host's locale, whose decimal point may be a comma. Numbers of up to 15
 * digits near 1 are rounded correctly, and all others far more closely than a float can tell.
 * It fails for anything but a number within the range of float32. */
static int number_at(const document *doc, uint32_t node, double *result) {
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const char *at = node == ABSENT ? "" : doc->text + doc->nodes.items[node].start;
    const int is_negative = *at == '-';
    uint64_t digits = 0;
    int64_t exponent = 0, stated = 0;
    double value;
    if (!is_digit(*(at += is_negative))) return 0;
    for (int is_fraction = 0; is_digit(*at) || *at == '.'; at++) {
        if (*at == '.') is_fraction = 1;
        else if (digits < UINT64_MAX / 20) digits = digits * 10 + (uint64_t)(*at - '0'), exponent -= is_fraction;
        else exponent += !is_fraction;
    }
    if (*at == 'e' || *at == 'E') {
        const int sign = at[1] == '-' ? -1 : 1;
        for (at += 1 + !is_digit(at[1]); is_digit(*at); at++) stated = wk_least(stated * 10 + (*at - '0'), INT32_MAX);
        exponent += sign * stated;
    }
    for (; digits && digits % 10 == 0; digits /= 10) exponent++;
    if (!digits || exponent < -200) digits = 0, exponent = 0;
    if (exponent > 38) return 0;
    for (value = (double)digits; exponent < -22; exponent += 22) value /= 1e22;
    if (exponent > 22) value *= 1e22, exponent -= 22;
    value = exponent < 0 ? value / powers[-exponent] : value * powers[exponent];
    *result = is_negative ? -value : value;
    return value <= FLT_MAX * (1 + 4 * DBL_EPSILON);
}
