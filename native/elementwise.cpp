// Runs an elementwise kernel, which is one contiguous loop, over any shapes and strides.
#include <algorithm>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "arrays.h"
#include "operator.h"
#include "strided.h"

namespace wavekiln {
namespace {

constexpr int64_t staged_elements = 256;  // of a strided row at a time, to stay in the first cache
constexpr double quick_elements = 1 << 15;
constexpr int64_t uncached_bytes = 16 << 20, line_bytes = 64;
constexpr int64_t burst_bytes = 512, bursts_ahead = 4;  // longer bursts keep reads and writes from overlapping

// The kernel takes a count, then each operand as a number or an address, then the result's address.
class Loop {
public:
    // New memory is in the cache already, since the system has just cleared it.
    Loop(const Kernel &kernel, bool writes_new_memory) : entry_(kernel.code->entry), is_new_(writes_new_memory) {
        call_.args = args_;
    }

    void add_number(const wk_packed_value &number) { args_[++slot_count_] = number; }

    void add_tensor(const wk_packed_tensor &tensor) {
        sizes_[count_] = item_size(tensor);
        slots_[count_] = &args_[++slot_count_];
        slots_[count_++]->kind = WK_KIND_POINTER;
    }

    void run_row(char *const *data, const int64_t *steps, int64_t length) {
        const int out = count_ - 1;
        if (length == 1 || std::equal(sizes_, sizes_ + count_, steps)) {
            const bool streams = length * sizes_[out] >= uncached_bytes && !is_new_ &&
                                 !std::count(data, data + out, data[out]);
            const int64_t start = streams ? run_past_cache(data, length) : 0;
            point_at(data, start);
            return run(length - start);
        }
        for (int64_t start = 0; start < length; start += staged_elements) {
            const int64_t count = std::min(staged_elements, length - start);
            for (int operand = 0; operand < count_; operand++) {
                const int64_t step = steps[operand], size = sizes_[operand];
                char *first = data[operand] + start * step;
                slots_[operand]->as.pointer = step == size ? first : stages_[operand];
                if (step != size && operand != out && (step || !start))
                    copy_row(stages_[operand], size, first, step, count, size);
            }
            run(count);
            if (steps[out] != sizes_[out])
                copy_row(data[out] + start * steps[out], steps[out], stages_[out], sizes_[out], count, sizes_[out]);
        }
    }

private:
    void point_at(char *const *data, int64_t start) {
        for (int operand = 0; operand < count_; operand++)
            slots_[operand]->as.pointer = data[operand] + start * sizes_[operand];
    }

    // An ordinary store first reads its cache line from memory. Returns how many elements are done.
    int64_t run_past_cache([[maybe_unused]] char *const *data, [[maybe_unused]] int64_t length) {
        int64_t start = 0;
#ifdef __SSE2__
        const int out = count_ - 1;
        start = -reinterpret_cast<uintptr_t>(data[out]) % line_bytes / sizes_[out];
        point_at(data, 0);
        run(start);
        const int64_t burst = burst_bytes / sizes_[out];
        for (; start + (bursts_ahead + 1) * burst <= length; start += burst) {
            for (int operand = 0; operand < out; operand++)
                for (int64_t byte = 0; byte < burst * sizes_[operand]; byte += line_bytes)
                    __builtin_prefetch(data[operand] + (start + bursts_ahead * burst) * sizes_[operand] + byte);
            point_at(data, start);
            slots_[out]->as.pointer = stages_[out];
            run(burst);
            auto *to = reinterpret_cast<__m128i *>(data[out] + start * sizes_[out]);
            const auto *from = reinterpret_cast<const __m128i *>(stages_[out]);
            for (const __m128i *end = from + burst * sizes_[out] / 16; from < end;)
                _mm_stream_si128(to++, *from++);
        }
        _mm_sfence();
#endif
        return start;
    }

    void run(int64_t count) {
        args_[0] = wk_pack_int(count);
        call_.count = slot_count_ + 1;
        entry_(&call_);
    }

    const wk_packed_entry entry_;
    const bool is_new_;
    wk_packed_call call_;
    wk_packed_value args_[Walk::max_operands + 1], *slots_[Walk::max_operands];
    int64_t sizes_[Walk::max_operands];
    int count_ = 0, slot_count_ = 0;
    alignas(64) char stages_[Walk::max_operands][staged_elements * 8];
};

// The rank of the operands' common shape, or -1 if they have none.
int broadcast_shape(const wk_packed_value *args, int count, int64_t *dims) {
    int rank = 0;
    for (int index = 0; index < count; index++)
        if (args[index].kind == WK_KIND_TENSOR) rank = std::max(rank, args[index].as.tensor->rank);
    std::fill_n(dims, rank, 1);
    for (int index = 0; index < count; index++) {
        if (args[index].kind != WK_KIND_TENSOR) continue;
        const wk_packed_tensor &tensor = *args[index].as.tensor;
        for (int axis = 0; axis < tensor.rank; axis++) {
            int64_t &dim = dims[rank - tensor.rank + axis];
            if (dim == 1) dim = tensor.dims[axis];
            else if (tensor.dims[axis] != 1 && tensor.dims[axis] != dim) return -1;
        }
    }
    return rank;
}

}  // namespace

nb::object run_elementwise(const Operator &op, const Kernel &kernel, const wk_packed_value *args, Arena &arena) {
    const int count = static_cast<int>(op.parameters.size()) - 1;
    int64_t dims[max_rank];
    const int rank = broadcast_shape(args, count, dims);
    if (rank < 0) fail_with_shapes(PyExc_ValueError, op, args, "expected shapes that broadcast");

    const wk_packed_tensor *out = args[count].kind == WK_KIND_TENSOR ? args[count].as.tensor : nullptr;
    if (out && !std::equal(dims, dims + rank, out->dims, out->dims + out->rank))
        fail_with_shapes(PyExc_ValueError, op, args, "expected 'out' to have the result's shape");
    if (out && !out->writable)
        fail(PyExc_ValueError, "%s: expected 'out' to be writable, aligned and in native byte order", op.name.c_str());

    Walk walk(rank, dims);
    Loop loop(kernel, !out);
    for (int index = 0; index < count; index++) {
        if (args[index].kind == WK_KIND_TENSOR) {
            const wk_packed_tensor *input = args[index].as.tensor;
            if (out && is_clobbered(*input, *out)) input = dense_copy(*input, input->dims, arena);
            walk.add(*input);
            loop.add_tensor(*input);
        } else if (args[index].kind != WK_KIND_NULL) {
            loop.add_number(args[index]);
        }
    }
    int order[max_rank];
    nb::object result;
    if (!out) {
        walk.find_order(order);
        result = new_array(kernel.dtype, rank, dims, order);
        out = describe_array(result.ptr(), arena);
    }
    walk.add(*out);
    loop.add_tensor(*out);
    if (!result) walk.find_order(order);

    double elements = 1;
    for (int axis = 0; axis < rank; axis++) elements *= static_cast<double>(dims[axis]);
    PyThreadState *suspended = elements > quick_elements ? PyEval_SaveThread() : nullptr;
    walk.for_each_row(order, [&](char *const *data, const int64_t *steps, int64_t length) {
        loop.run_row(data, steps, length);
    });
    if (suspended) park_at_shutdown([&] { PyEval_RestoreThread(suspended); });
    return result;
}

}  // namespace wavekiln
