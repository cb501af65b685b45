"""The sort kernel: a heap of the best indices, which needs no memory and has no bad case."""

from string import Template

from wavekiln.codegen.loops import spelling
from wavekiln.ir import DType

_SORT = Template("""\
/* NaN is the largest key, and ties keep their own order. */
static inline int ${name}_precedes(const $stored *keys, int down, int64_t i, int64_t j) {
    const $register a = $first, b = $second;
    if (a < b || b < a) return (a < b) != down;
    return $tie;
}

static void ${name}_sink(int64_t *heap, const $stored *keys, int down, int64_t parent,
                         int64_t count) {
    const int64_t item = heap[parent];
    for (int64_t child; (child = 2 * parent + 1) < count; parent = child) {
        child += child + 1 < count && ${name}_precedes(keys, down, heap[child], heap[child + 1]);
        if (!${name}_precedes(keys, down, item, heap[child])) break;
        heap[parent] = heap[child];
    }
    heap[parent] = item;
}

static void $name(int64_t *order, const $stored *keys, int64_t rows, int64_t length,
                  int64_t count, int down) {
    for (; rows > 0 && count > 0; rows--, order += count, keys += length) {
        for (int64_t i = 0; i < count; i++) order[i] = i;
        for (int64_t i = count / 2; i-- > 0;) ${name}_sink(order, keys, down, i, count);
        for (int64_t i = count; i < length; i++) {
            if (!${name}_precedes(keys, down, i, order[0])) continue;
            order[0] = i;
            ${name}_sink(order, keys, down, 0, count);
        }
        for (int64_t last = count - 1; last > 0; last--) {
            const int64_t worst = order[0];
            order[0] = order[last];
            order[last] = worst;
            ${name}_sink(order, keys, down, 0, last);
        }
    }
}""")


def sort_name(dtype: DType) -> str:
    return f"sort_{dtype.name}"


def sort_functions(dtype: DType) -> str:
    return _SORT.substitute(
        name=sort_name(dtype),
        stored=spelling.stored_type(dtype),
        register=spelling.register_type(dtype, False),
        first=spelling.loaded(dtype, "keys[i]"),
        second=spelling.loaded(dtype, "keys[j]"),
        tie="(a != a) == (b != b) ? i < j : (b != b) != down" if dtype.kind == "f" else "i < j",
    )
