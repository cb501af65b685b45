/* Typed access to JSON. Every complaint names the key at fault. This is a part of the reader. */

/* A value, or the place where one is missing. Null and absent are the same. */
typedef struct {
    document *doc;
    uint32_t node, parent;
    const char *key; /* null for the entry of a list */
} field;

typedef struct { char text[160]; } field_text;

static int is_sound(field x) { return x.doc->status == WK_OK; }
static char opening(field x) { return is_sound(x) ? opening_of(x.doc, x.node) : 'n'; }
static int is_given(field x) { return opening(x) != 'n'; }
static int64_t length_of(field list) { return opening(list) == '[' ? list.doc->nodes.items[list.node].count : 0; }

/* ---- Complaints ---- */

static void append(field_text *to, const char *first, const char *second) {
    const size_t used = strlen(to->text);
    snprintf(to->text + used, sizeof to->text - used, "%s%s", first, second);
}

/* It recurses only as deep as the reader has gone. */
static void append_path(field_text *path, const document *doc, uint32_t node) {
    const uint32_t parent = doc->nodes.items[node].parent;
    char index_text[24];
    long index = 0;
    if (parent == ABSENT) return;
    append_path(path, doc, parent);
    if (opening_of(doc, parent) == '{') {
        append(path, parent == ROOT ? "" : ".", string_at(doc, node - 1).text);
        return;
    }
    for (uint32_t each = parent + 1; each != node; each = doc->nodes.items[each].after) index++;
    snprintf(index_text, sizeof index_text, "[%ld]", index);
    append(path, index_text, "");
}

/* The message is the field's path, a space, and the rest. */
static void complain(field x, wk_status status, const char *format, ...) {
    field_text path = {{0}};
    player_problem_t rest;
    va_list arguments;
    if (!is_sound(x)) return;
    append_path(&path, x.doc, x.key ? x.parent : x.node);
    if (x.key) append(&path, x.parent == ROOT ? "" : ".", x.key);
    va_start(arguments, format);
    vsnprintf(rest.text, sizeof rest.text, format, arguments);
    va_end(arguments);
    fail(x.doc, status, "%s %s", *path.text ? path.text : "the model", rest.text);
}

static field_text shown(field x) {
    field_text result = {{0}};
    if (opening(x) == '"') {
        append(&result, "'", string_at(x.doc, x.node).text);
        append(&result, "'", "");
    } else if (opening(x) == '[' || opening(x) == '{') {
        append(&result, opening(x) == '{' ? "an object" : length_of(x) ? "a list" : "an empty list", "");
    } else if (is_given(x)) {
        const char *start = x.doc->text + x.doc->nodes.items[x.node].start;
        memcpy(result.text, start, (size_t)wk_least((int64_t)strcspn(start, ",]} \t\r\n"), 30));
    }
    return result;
}

static void mismatch(field x, const char *expected) {
    if (is_given(x)) complain(x, WK_DAMAGED_WEIGHTS, "must be %s, not %s", expected, shown(x).text);
    else complain(x, WK_DAMAGED_WEIGHTS, "is missing; it must be %s", expected);
}

/* `verb` and `unit` stand on either side of the amount. */
static void check_limit(field x, const char *verb, int64_t amount, const char *unit, int limit) {
    if (amount > limit) complain(x, WK_NOT_SUPPORTED, "%s %lld %s; the limit is %d", verb, (long long)amount, unit, limit);
}

/* ---- Objects and lists ---- */

/* If a key is repeated, its last value counts. */
static field member(field object, const char *key) {
    field result = {object.doc, ABSENT, object.node, key};
    const json_node *nodes = object.doc->nodes.items;
    if (opening(object) != '{') return mismatch(object, "an object"), result;
    for (uint32_t name = object.node + 1; name < nodes[object.node].after; name = nodes[name + 1].after)
        if (!strcmp(string_at(object.doc, name).text, key)) result.node = name + 1;
    return result;
}

/* A member of an object that may itself be left out. */
static field optional_member(field object, const char *key) { return is_given(object) ? member(object, key) : object; }

/* The length of a list that must not be empty. After a failure it is zero. */
static int64_t entries(field list, int limit) {
    if (!length_of(list)) mismatch(list, "a list with at least one entry");
    check_limit(list, "has", length_of(list), "entries", limit);
    return length_of(list);
}

static field first_entry(field list) {
    const field result = {list.doc, length_of(list) ? list.node + 1 : ABSENT, list.node, NULL};
    return result;
}

/* Past the last entry, the field is absent. One that is not an entry stays as it is. */
static field next_entry(field x) {
    if (x.key || x.node == ABSENT) return x;
    x.node = x.doc->nodes.items[x.node].after;
    if (x.node == x.doc->nodes.items[x.parent].after) x.node = ABSENT;
    return x;
}

#define EACH_ENTRY(entry, list) \
    for (field entry = first_entry(list); entry.node != ABSENT && is_sound(entry); entry = next_entry(entry))

/* The first layer's setting, from a list with an entry for each layer or from one value for all. */
static field per_layer(field x, int64_t count) {
    if (opening(x) != '[') return x;
    if (length_of(x) != count)
        complain(x, WK_DAMAGED_WEIGHTS, "has %ld entries for %ld layers", (long)length_of(x), (long)count);
    return first_entry(x);
}

/* ---- Scalars ---- */

static int boolean(field x) {
    if (opening(x) != 't' && opening(x) != 'f') mismatch(x, "true or false");
    return opening(x) == 't';
}

static double number(field x) {
    double value;
    if (is_sound(x) && number_at(x.doc, x.node, &value)) return value;
    return mismatch(x, "a finite number"), 0;
}

static int64_t integer(field x, int least, int limit) {
    double value = 0;
    if (!is_sound(x) || !number_at(x.doc, x.node, &value) || value < least || (value < 1e15 && value != (double)(int64_t)value))
        mismatch(x, least ? "a whole number of at least 1" : "a whole number of at least 0");
    else if (value > limit) complain(x, WK_NOT_SUPPORTED, "is %s; the limit is %d", shown(x).text, limit);
    return is_sound(x) ? (int64_t)value : least;
}

static int64_t width(field x) { return integer(x, 1, LIMIT_WIDTH); }
static int64_t frames(field x) { return integer(x, 1, LIMIT_LOOKBACK); }
static int64_t width_or(field x, int64_t usual) { return is_given(x) ? width(x) : usual; }
static int boolean_or(field x, int usual) { return is_given(x) ? boolean(x) : usual; }
static double number_or(field x, double usual) { return is_given(x) ? number(x) : usual; }

static void expect_width(field x, int64_t expected, const char *reason) {
    if (width(x) != expected)
        complain(x, WK_DAMAGED_WEIGHTS, "must be %ld, %s, not %s", (long)expected, reason, shown(x).text);
}

/* The place of a name in a list that ends with null. */
static int choice(field x, const char *const *names) {
    field_text supported = {{0}};
    if (opening(x) != '"') return mismatch(x, "a name"), 0;
    for (int i = 0; names[i]; i++)
        if (!strcmp(string_at(x.doc, x.node).text, names[i])) return i;
    for (int i = 0; names[i]; i++) append(&supported, i ? ", " : "", names[i]);
    complain(x, WK_NOT_SUPPORTED, "is %s; supported are %s", shown(x).text, supported.text);
    return 0;
}
