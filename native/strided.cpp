#include "strided.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "arrays.h"

namespace wavekiln {
namespace {

template <int size>
void copy_items(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count) {
    for (; count > 0; count--, to += to_step, from += from_step) std::memcpy(to, from, size);
}

// The stride on `axis` of a shape of `rank` axes to which the tensor broadcasts.
int64_t broadcast_stride(const wk_packed_tensor &tensor, int axis, int rank) {
    const int own = axis - (rank - tensor.rank);
    return own < 0 || tensor.dims[own] == 1 ? 0 : tensor.strides[own];
}

std::pair<uintptr_t, uintptr_t> byte_range(const wk_packed_tensor &tensor) {
    uintptr_t first = reinterpret_cast<uintptr_t>(tensor.data), end = first + item_size(tensor);
    for (int axis = 0; axis < tensor.rank; axis++) {
        if (!tensor.dims[axis]) return {0, 0};
        const int64_t reach = (tensor.dims[axis] - 1) * tensor.strides[axis] * item_size(tensor);
        (reach < 0 ? first : end) += reach;
    }
    return {first, end};
}

// True only if no two elements share memory: each stride clears all the smaller ones.
bool has_distinct_elements(const wk_packed_tensor &tensor) {
    for (int axis = 0; axis < tensor.rank; axis++) {
        int64_t reach = 0;
        for (int other = 0; other < tensor.rank; other++)
            if (other != axis && std::abs(tensor.strides[other]) <= std::abs(tensor.strides[axis]))
                reach += (tensor.dims[other] - 1) * std::abs(tensor.strides[other]);
        if (tensor.dims[axis] > 1 && std::abs(tensor.strides[axis]) <= reach) return false;
    }
    return true;
}

}  // namespace

Walk::Walk(int rank, const int64_t *dims) : rank_(rank), dims_(dims) {}

void Walk::add(const wk_packed_tensor &tensor) {
    for (int axis = 0; axis < rank_; axis++)
        steps_[axis][count_] = broadcast_stride(tensor, axis, rank_) * item_size(tensor);
    data_[count_++] = static_cast<char *>(tensor.data);
}

void Walk::find_order(int *order) const {
    std::iota(order, order + rank_, 0);
    for (int place = rank_ - 2; place >= 0; place--) {
        int target = place;
        for (int other = place + 1; other < rank_; other++) {
            bool is_inner = false, is_outer = false;
            for (int operand = 0; operand < count_; operand++) {
                const int64_t own = steps_[order[place]][operand], theirs = steps_[order[other]][operand];
                if (own && theirs) (std::abs(own) < std::abs(theirs) ? is_inner : is_outer) = true;
            }
            if (is_outer) break;
            if (is_inner) target = other;
        }
        std::rotate(order + place, order + place + 1, order + target + 1);
    }
}

int Walk::merge_axes(const int *order, int *axes, int64_t *dims) const {
    int rank = 0;
    for (int place = 0; place < rank_; place++) {
        const int axis = order[place];
        if (dims_[axis] == 0) return -1;
        if (dims_[axis] == 1) continue;
        bool merges = rank > 0;
        for (int operand = 0; merges && operand < count_; operand++)
            merges = steps_[axes[rank - 1]][operand] == steps_[axis][operand] * dims_[axis];
        if (!merges) dims[rank++] = 1;
        axes[rank - 1] = axis;
        dims[rank - 1] *= dims_[axis];
    }
    return rank;
}

void copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, int64_t size) {
    if (to_step == size && from_step == size) return void(std::memcpy(to, from, count * size));
    switch (size) {
        case 1: return copy_items<1>(to, to_step, from, from_step, count);
        case 2: return copy_items<2>(to, to_step, from, from_step, count);
        case 4: return copy_items<4>(to, to_step, from, from_step, count);
        case 8: return copy_items<8>(to, to_step, from, from_step, count);
        case 16: return copy_items<16>(to, to_step, from, from_step, count);
    }
}

bool is_dense(const wk_packed_tensor &tensor) {
    int64_t elements = 1;
    for (int axis = tensor.rank; axis-- > 0; elements *= tensor.dims[axis])
        if (tensor.dims[axis] != 1 && tensor.strides[axis] != elements) return false;
    return true;
}

const wk_packed_tensor *dense_copy(const wk_packed_tensor &tensor, const int64_t *dims, Arena &arena) {
    int order[max_rank];
    std::iota(order, order + tensor.rank, 0);
    const wk_packed_tensor *copy =
        describe_array(arena.hold(new_array(tensor.dtype, tensor.rank, dims, order)), arena);
    Walk walk(copy->rank, copy->dims);
    walk.add(*copy);
    walk.add(tensor);
    walk.for_each_row(order, [&](char *const *data, const int64_t *steps, int64_t length) {
        copy_row(data[0], steps[0], data[1], steps[1], length, item_size(tensor));
    });
    return copy;
}

bool is_clobbered(const wk_packed_tensor &input, const wk_packed_tensor &out) {
    const auto read = byte_range(input), written = byte_range(out);
    if (read.second <= written.first || written.second <= read.first) return false;
    if (input.data != out.data || item_size(input) != item_size(out)) return true;
    for (int axis = 0; axis < out.rank; axis++)
        if (broadcast_stride(input, axis, out.rank) != broadcast_stride(out, axis, out.rank)) return true;
    return !has_distinct_elements(out);
}

}  // namespace wavekiln
