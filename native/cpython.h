// What every file of the bridge needs from CPython: its errors and its lock.
#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <thread>

namespace nb = nanobind;

namespace wavekiln {

template <typename... Args>
[[noreturn]] void fail(PyObject *type, const char *format, Args... args) {
    PyErr_Format(type, format, args...);
    throw nb::python_error();
}

// Takes over a new reference from the C API, or throws the error that a null stands for.
template <typename T>
nb::object checked(T *reference) {
    if (!reference) throw nb::python_error();
    return nb::steal(reinterpret_cast<PyObject *>(reference));
}

inline nb::object imported(const char *module, const char *name) {
    return nb::module_::import_(module).attr(name);
}

// At shutdown CPython unwinds a daemon thread that asks for the GIL, which would run our
// destructors without it. This parks such a thread instead.
template <typename Step>
void park_at_shutdown(Step step) {
    struct Guard {
        bool unwinding = true;
        ~Guard() {
            while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
        }
    } guard;
    step();
    guard.unwinding = false;
}

// Holds the GIL for a scope, on any thread.
class GilScope {
public:
    GilScope() {
        park_at_shutdown([&] { state_ = PyGILState_Ensure(); });
    }
    ~GilScope() { PyGILState_Release(state_); }
    GilScope(const GilScope &) = delete;

private:
    PyGILState_STATE state_;
};

}  // namespace wavekiln
