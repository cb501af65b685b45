// Walks several strided tensors of one shape together, a row at a time.
#pragma once

#include <wk_packed.h>

#include "arena.h"

namespace wavekiln {

constexpr int max_rank = 64;

inline int64_t item_size(const wk_packed_tensor &tensor) { return tensor.dtype.bits / 8; }

class Walk {
public:
    static constexpr int max_operands = 8;

    Walk(int rank, const int64_t *dims);

    // The tensor must broadcast to the walk's shape.
    void add(const wk_packed_tensor &tensor);

    // The axes, outermost first, as the operands lie in memory. Where they disagree, C's order wins.
    void find_order(int *order) const;

    // Calls `visit(pointers, steps in bytes, length)` on rows that are as long as possible.
    template <typename Visit>
    void for_each_row(const int *order, Visit visit) const {
        int axes[max_rank];
        int64_t dims[max_rank], index[max_rank];
        const int rank = merge_axes(order, axes, dims);
        if (rank < 0) return;
        static constexpr int64_t no_steps[max_operands] = {};
        char *data[max_operands];
        for (int operand = 0; operand < count_; operand++) data[operand] = data_[operand];
        if (rank == 0) return visit(data, no_steps, 1);
        for (int axis = 0; axis < rank; axis++) index[axis] = 0;
        for (int axis = 0; axis >= 0;) {
            visit(data, steps_[axes[rank - 1]], dims[rank - 1]);
            for (axis = rank - 2; axis >= 0; axis--) {
                const bool wraps = ++index[axis] == dims[axis];
                for (int operand = 0; operand < count_; operand++)
                    data[operand] += steps_[axes[axis]][operand] * (wraps ? 1 - dims[axis] : 1);
                if (!wraps) break;
                index[axis] = 0;
            }
        }
    }

private:
    // The count of merged axes, each named by its innermost part; -1 if there is no element.
    int merge_axes(const int *order, int *axes, int64_t *dims) const;

    const int rank_;
    const int64_t *const dims_;
    int count_ = 0;
    char *data_[max_operands];
    int64_t steps_[max_rank][max_operands];
};

void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, int64_t size);

bool is_dense(const wk_packed_tensor &tensor);

// A row-major copy, broadcast to `dims`, that lasts as long as the arena.
const wk_packed_tensor *dense_copy(const wk_packed_tensor &tensor, const int64_t *dims, Arena &arena);

// Whether writing each element of `out` in turn could change an element of `input` before it is read.
bool is_clobbered(const wk_packed_tensor &input, const wk_packed_tensor &out);

}  // namespace wavekiln
