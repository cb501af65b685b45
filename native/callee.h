// A packed function, and one call of it, as the host sees them.
#pragma once

#include <wk_packed.h>

#include <memory>

#include "arena.h"

namespace wavekiln {

struct Operator;

// Never changes once it is shared.
struct Callee {
    wk_packed_entry entry = nullptr;
    void *context = nullptr;
    std::shared_ptr<void> code;  // keeps `entry` and `context` valid: a library or a callable
    Operator *op = nullptr;      // set if Python may also pass keywords and traced values

    int32_t bound_count = 0;
    const wk_packed_value *bound_values = nullptr;
    PyObject *const *bound_objects = nullptr;
    Arena arena;  // owns the bound arguments
};

using SharedCallee = std::shared_ptr<const Callee>;

SharedCallee make_callee(wk_packed_entry entry, void *context, std::shared_ptr<void> code);

// callback.cpp
SharedCallee wrap_callable(nb::handle callable);

// The call from Python at the root of a tree of frames.
struct PythonCall {
    const Callee &callee;
    PyObject *const *objects;  // the arguments that follow the bound ones
    const wk_packed_value *values = nullptr;
    int32_t count = 0;         // bound arguments included
    nb::object exception{};    // the latest from a callback; guarded by the GIL

    PyObject *argument(int64_t index) const {
        return index < callee.bound_count ? callee.bound_objects[index]
                                          : objects[index - callee.bound_count];
    }
};

struct Frame {
    Frame(PythonCall &root, int depth) : root(root), depth(depth) {}

    // Room for `count` arguments after the callee's bound ones, which are filled in.
    wk_packed_value *reserve_arguments(const Callee &callee, size_t count);

    // Initialises `call` and runs it. Leaves the GIL as it found it.
    int run(const Callee &callee, const wk_packed_value *args, int32_t count, wk_packed_call &call);

    static Frame &of(wk_packed_call *call) { return *static_cast<Frame *>(call->frame); }

    PythonCall &root;
    const int depth;
    const Callee *running = nullptr;
    SharedCallee keep_alive;  // set in calls from C, whose handle may be dropped before `finish`
    PyThreadState *suspended = nullptr;
    Arena arena;
};

}  // namespace wavekiln
