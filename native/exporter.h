// A base class that gives a Python class the buffer protocol, which has no hook before Python 3.12.
#pragma once

#include "cpython.h"

namespace wavekiln {

// The view belongs to the array that `__array__` returns, which keeps the memory alive.
inline int get_array_buffer(PyObject *self, Py_buffer *view, int flags) {
    view->obj = nullptr;
    const nb::object array = nb::steal(PyObject_CallMethod(self, "__array__", nullptr));
    if (!array || Py_EnterRecursiveCall(" while exporting a buffer")) return -1;
    const int status = PyObject_GetBuffer(array.ptr(), view, flags);
    Py_LeaveRecursiveCall();
    return status;
}

inline nb::object create_exporter_type() {
    static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void *>(get_array_buffer)}, {}};
    static PyType_Spec spec = {"wavekiln.runtime._bridge.BufferExporter", sizeof(PyObject), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    return checked(PyType_FromSpec(&spec));
}

}  // namespace wavekiln
