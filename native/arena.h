// The memory and the Python references behind packed values. Small calls never reach the heap.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <new>

#include "cpython.h"

namespace wavekiln {

class Arena {
public:
    Arena() {}  // not defaulted, so that the buffer is never zeroed
    Arena(const Arena &) = delete;

    ~Arena() {
        if (references_ && Py_IsInitialized()) {
            GilScope gil;
            for (Reference *held = references_; held; held = held->next) Py_DECREF(held->object);
        }
        while (Block *block = blocks_) {
            blocks_ = block->next;
            std::free(block);
        }
    }

    void *try_allocate(size_t size) noexcept {
        if (size > PTRDIFF_MAX) return nullptr;
        size = (size + alignment - 1) & ~(alignment - 1);
        if (size > spare_ && !grow(size)) return nullptr;
        spare_ -= size;
        next_ += size;
        return next_ - size;
    }

    template <typename T>
    T *allocate(size_t count = 1) {
        void *memory = try_allocate(count * sizeof(T));
        if (!memory) throw std::bad_alloc();
        return static_cast<T *>(memory);
    }

    // Keeps `object` alive as long as the arena.
    PyObject *hold(nb::object object) {
        Reference *held = allocate<Reference>();
        *held = {object.release().ptr(), references_};
        references_ = held;
        return held->object;
    }

private:
    static constexpr size_t alignment = 16, block_size = 16384;

    struct alignas(alignment) Block {
        Block *next;
    };
    struct Reference {
        PyObject *object;
        Reference *next;
    };

    bool grow(size_t size) noexcept {
        if (size < block_size) size = block_size;
        auto *block = static_cast<Block *>(std::malloc(sizeof(Block) + size));
        if (!block) return false;
        block->next = blocks_;
        blocks_ = block;
        next_ = reinterpret_cast<char *>(block + 1);
        spare_ = size;
        return true;
    }

    alignas(alignment) char buffer_[1536];
    char *next_ = buffer_;
    size_t spare_ = sizeof buffer_;
    Block *blocks_ = nullptr;
    Reference *references_ = nullptr;
};

}  // namespace wavekiln
