// Python objects to packed values (pack.cpp) and back (unpack.cpp).
#pragma once

#include <wk_packed.h>

#include "arena.h"

namespace wavekiln {

// Stops cyclic containers well before the stack ends.
constexpr int max_container_depth = 64;

// The value lasts as long as both `object` and `arena`.
wk_packed_value pack(PyObject *object, Arena &arena);

class Unpacker {
public:
    nb::object unpack(const wk_packed_value &value, int depth = 0);

protected:
    ~Unpacker() = default;
    virtual nb::object tensor(const wk_packed_tensor &tensor) = 0;
    virtual nb::object argument(int64_t index) = 0;

private:
    nb::object container(const wk_packed_container &container, int depth);
};

}  // namespace wavekiln
