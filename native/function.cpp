#include "function.h"

#include <structmember.h>

#include "arrays.h"
#include "operator.h"
#include "values.h"

namespace wavekiln {
namespace {

struct Function {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    SharedCallee callee;
};

PyTypeObject *function_type;

SharedCallee &callee_in(PyObject *function) { return reinterpret_cast<Function *>(function)->callee; }

// Turns C++ exceptions into the C API's null.
template <typename Body>
PyObject *guarded(Body body) {
    try {
        return body().release().ptr();
    } catch (nb::python_error &error) {
        error.restore();
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_TypeError, error.what());
    }
    return nullptr;
}

nb::object error_type(int status) {
    switch (status) {
        case WK_PACKED_INPUT_ERROR: return imported("wavekiln.errors", "InputError");
        case WK_PACKED_MODEL_ERROR: return imported("wavekiln.errors", "ModelError");
        case WK_PACKED_TYPE_ERROR: return nb::borrow(PyExc_TypeError);
        case WK_PACKED_VALUE_ERROR: return nb::borrow(PyExc_ValueError);
        case WK_PACKED_OVERFLOW_ERROR: return nb::borrow(PyExc_OverflowError);
        case WK_PACKED_MEMORY_ERROR: return nb::borrow(PyExc_MemoryError);
        default: return imported("wavekiln.errors", "Error");
    }
}

[[noreturn]] void raise_status(int status, wk_packed_call &call, nb::handle callback_exception) {
    if (status == WK_PACKED_CALLBACK_ERROR && callback_exception) {
        PyErr_SetObject(callback_exception.type().ptr(), callback_exception.ptr());
        throw nb::python_error();
    }
    const nb::object type = error_type(status);
    if (!call.message[0]) fail(type.ptr(), "a packed function failed with status %d", status);
    call.message[WK_PACKED_MESSAGE_SIZE - 1] = 0;
    fail(type.ptr(), "%s", call.message);
}

class ResultUnpacker final : public Unpacker {
public:
    ResultUnpacker(const PythonCall &call, nb::handle owner) : call_(call), owner_(owner) {}

private:
    nb::object tensor(const wk_packed_tensor &tensor) override {
        return owner_ ? view_tensor(tensor, owner_) : copy_tensor(tensor);
    }

    nb::object argument(int64_t index) override {
        if (index < 0 || index >= call_.count)
            fail(PyExc_ValueError, "the result is argument %lld of %d", static_cast<long long>(index), call_.count);
        return nb::borrow(call_.argument(index));
    }

    const PythonCall &call_;
    nb::handle owner_;
};

PyObject *call_function(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *keywords) {
    return guarded([&]() -> nb::object {
        if (keywords && PyTuple_GET_SIZE(keywords))
            fail(PyExc_TypeError, "a packed function takes only positional arguments");
        const Callee &callee = *callee_in(self);
        const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
        PythonCall root{callee, objects};
        Frame frame(root, 0);
        wk_packed_value *values = frame.reserve_arguments(callee, count);
        for (Py_ssize_t index = 0; index < count; index++)
            values[callee.bound_count + index] = pack(objects[index], frame.arena);
        root.values = values;
        root.count = static_cast<int32_t>(callee.bound_count + count);

        wk_packed_call call;
        const int status = frame.run(callee, values, root.count, call);
        const nb::object owner = call.release ? adopt_result(call, callee) : nb::object();
        if (status != WK_PACKED_OK) raise_status(status, call, root.exception);
        if (call.result.kind == WK_KIND_NULL) return nb::none();
        return ResultUnpacker(root, owner).unpack(call.result);
    });
}

bool is_tuple_of(PyObject *object, Py_ssize_t size) { return PyTuple_Check(object) && PyTuple_GET_SIZE(object) == size; }

PyObject *call_with_feeds(PyObject *self, PyObject *const *objects, Py_ssize_t given) {
    return guarded([&]() -> nb::object {
        if (given != 3 || !PyTuple_Check(objects[1]) || !PyTuple_Check(objects[2]))
            fail(PyExc_TypeError, "expected the feeds, a tuple of inputs and a tuple of names");
        PyObject *feeds = objects[0], *inputs = objects[1], *names = objects[2];
        const Py_ssize_t count = PyTuple_GET_SIZE(inputs);
        if (!PyDict_CheckExact(feeds) || PyDict_GET_SIZE(feeds) != count) return nb::none();

        // The tuple keeps the arrays alive, should another thread change the dict during the call.
        const nb::object arrays = checked(PyTuple_New(count));
        for (Py_ssize_t index = 0; index < count; index++) {
            PyObject *input = PyTuple_GET_ITEM(inputs, index);
            if (!is_tuple_of(input, 3) || !PyTuple_Check(PyTuple_GET_ITEM(input, 2)))
                fail(PyExc_TypeError, "expected each input as its name, dtype and shape");
            PyObject *array = PyDict_GetItemWithError(feeds, PyTuple_GET_ITEM(input, 0));
            if (!array && PyErr_Occurred()) throw nb::python_error();
            if (!array || !is_plain_array(array, PyTuple_GET_ITEM(input, 1), PyTuple_GET_ITEM(input, 2)))
                return nb::none();
            PyTuple_SET_ITEM(arrays.ptr(), index, Py_NewRef(array));
        }

        const nb::object results = checked(call_function(self, PySequence_Fast_ITEMS(arrays.ptr()), count, nullptr));
        if (!is_tuple_of(results.ptr(), PyTuple_GET_SIZE(names)))
            fail(PyExc_TypeError, "expected the function to return a tuple with one result for each name");
        nb::object named = checked(PyDict_New());
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(names); index++)
            if (PyDict_SetItem(named.ptr(), PyTuple_GET_ITEM(names, index), PyTuple_GET_ITEM(results.ptr(), index)) < 0)
                throw nb::python_error();
        return named;
    });
}

PyObject *call_as_operator(PyObject *self, PyObject *const *objects, size_t flagged_count, PyObject *keywords) {
    return guarded([&] { return call_operator(*callee_in(self)->op, objects, PyVectorcall_NARGS(flagged_count), keywords); });
}

// An operator shows `help` and `inspect` what its definition says.
PyObject *get_attribute(PyObject *self, PyObject *name) {
    if (const Operator *op = callee_in(self)->op; op && PyUnicode_Check(name))
        for (const char *own : {"__doc__", "__name__", "__signature__"})
            if (PyUnicode_CompareWithASCIIString(name, own) == 0) return PyObject_GetAttr(op->definition, name);
    return PyObject_GenericGetAttr(self, name);
}

PyObject *bind_function(PyObject *self, PyObject *const *objects, Py_ssize_t count) {
    return guarded([&] {
        const Callee &source = *callee_in(self);
        const PythonCall joined{source, objects};
        auto bound = std::make_shared<Callee>();
        bound->entry = source.entry;
        bound->context = source.context;
        bound->code = source.code;
        bound->bound_count = static_cast<int32_t>(source.bound_count + count);
        auto *held = bound->arena.allocate<PyObject *>(bound->bound_count);
        auto *values = bound->arena.allocate<wk_packed_value>(bound->bound_count);
        for (int32_t index = 0; index < bound->bound_count; index++) {
            held[index] = bound->arena.hold(nb::borrow(joined.argument(index)));
            values[index] = pack(held[index], bound->arena);
        }
        bound->bound_objects = held;
        bound->bound_values = values;
        return make_function(std::move(bound));
    });
}

void destroy_function(PyObject *self) {
    callee_in(self).~SharedCallee();
    PyObject_Free(self);
    Py_DECREF(function_type);
}

}  // namespace

nb::object adopt_result(const wk_packed_call &call, const Callee &callee) {
    struct Ownership {
        void (*release)(void *);
        void *owner;
        std::shared_ptr<void> code;
    };
    return nb::capsule(new Ownership{call.release, call.owner, callee.code}, [](void *address) noexcept {
        const std::unique_ptr<Ownership> ownership(static_cast<Ownership *>(address));
        ownership->release(ownership->owner);
    });
}

nb::object create_function_type() {
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(Function, vectorcall), READONLY, nullptr}, {}};
    static PyMethodDef methods[] = {
        {"bind", reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(bind_function)), METH_FASTCALL,
         "The same function with its first arguments converted once and kept alive."},
        {"call_with_feeds", reinterpret_cast<PyCFunction>(reinterpret_cast<void *>(call_with_feeds)), METH_FASTCALL,
         "Takes the arguments from a dict and names the results, or returns None if the feeds need any care."},
        {}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, const_cast<char *>("A packed function: C code, or a registered Python callable.")},
        {Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
        {Py_tp_dealloc, reinterpret_cast<void *>(destroy_function)},
        {Py_tp_getattro, reinterpret_cast<void *>(get_attribute)},
        {Py_tp_members, members},
        {Py_tp_methods, methods},
        {}};
    static PyType_Spec spec = {
        "wavekiln.runtime._bridge.Function", sizeof(Function), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
        slots};
    nb::object type = checked(PyType_FromSpec(&spec));
    function_type = reinterpret_cast<PyTypeObject *>(type.inc_ref().ptr());
    return type;
}

nb::object make_function(SharedCallee callee) {
    Function *function = PyObject_New(Function, function_type);
    if (function) {
        function->vectorcall = callee->op ? call_as_operator : call_function;
        new (&function->callee) SharedCallee(std::move(callee));
    }
    return checked(function);
}

SharedCallee callee_of(nb::handle callable) {
    return Py_IS_TYPE(callable.ptr(), function_type) ? callee_in(callable.ptr()) : wrap_callable(callable);
}

}  // namespace wavekiln
