// Makes a Python callable into a packed function.
#include <vector>

#include "arrays.h"
#include "callee.h"
#include "values.h"

namespace wavekiln {
namespace {

// Python may keep an argument beyond the call, so it never gets a view of memory that C owns.
class ArgumentUnpacker final : public Unpacker {
public:
    explicit ArgumentUnpacker(const PythonCall &root) : root_(root) {}

    // Only changed copies go back: an untouched input may share memory with an output.
    void write_back() {
        std::vector<Loan *> changed;
        for (Loan &loan : loans_)
            if (loan.copy.attr("tobytes")().not_equal(loan.original.attr("tobytes")()))
                changed.push_back(&loan);
        for (Loan *loan : changed) loan->original[nb::ellipsis()] = loan->copy;
    }

private:
    struct Loan {
        nb::object original, copy;
    };

    nb::object tensor(const wk_packed_tensor &tensor) override {
        for (int32_t index = 0; index < root_.count; index++) {
            const wk_packed_value &value = root_.values[index];
            if (value.kind == WK_KIND_TENSOR && value.as.tensor == &tensor && is_array(root_.argument(index)))
                return nb::borrow(root_.argument(index));
        }
        nb::object copy = copy_tensor(tensor);
        if (tensor.writable) loans_.push_back({view_tensor(tensor, {}), copy});
        else copy.attr("setflags")(false);
        return copy;
    }

    nb::object argument(int64_t) override {
        fail(PyExc_TypeError, "'argument' is a kind of result, not of argument");
    }

    const PythonCall &root_;
    std::vector<Loan> loans_;
};

wk_packed_value call_python(wk_packed_call &call) {
    Frame &frame = Frame::of(&call);
    ArgumentUnpacker unpacker(frame.root);
    const wk_packed_container values = {call.args, call.count, WK_CONTAINER_TUPLE};
    const nb::object arguments = unpacker.unpack(wk_pack_container(&values), -1);

    if (Py_EnterRecursiveCall(" in a packed call")) throw nb::python_error();
    PyObject *returned;
    park_at_shutdown([&] { returned = PyObject_CallObject(static_cast<PyObject *>(call.context), arguments.ptr()); });
    Py_LeaveRecursiveCall();
    PyObject *result = frame.arena.hold(checked(returned));
    unpacker.write_back();

    for (int32_t index = 0; index < call.count; index++)
        if (call.args[index].kind == WK_KIND_TENSOR && PyTuple_GET_ITEM(arguments.ptr(), index) == result)
            return wk_pack_argument(index);
    return pack(result, frame.arena);
}

int report(wk_packed_call *call, const nb::python_error &error) {
    Frame::of(call).root.exception = nb::borrow(error.value());
    const nb::object text = nb::steal(PyObject_Repr(error.value().ptr()));
    const char *message = text ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
    PyErr_Clear();
    return wk_fail(call, WK_PACKED_CALLBACK_ERROR, message ? message : "a Python function failed");
}

int enter_python(wk_packed_call *call) {
    GilScope gil;
    try {
        return wk_return(call, call_python(*call));
    } catch (const nb::python_error &error) {
        return report(call, error);
    } catch (const std::bad_alloc &) {
        return wk_fail(call, WK_PACKED_MEMORY_ERROR, "out of memory");
    } catch (const std::exception &error) {
        return wk_fail(call, WK_PACKED_TYPE_ERROR, error.what());
    }
}

}  // namespace

SharedCallee wrap_callable(nb::handle callable) {
    if (!PyCallable_Check(callable.ptr()))
        fail(PyExc_TypeError, "expected a callable, got %s", Py_TYPE(callable.ptr())->tp_name);
    auto holder = std::make_shared<Arena>();
    PyObject *context = holder->hold(nb::borrow(callable));
    return make_callee(enter_python, context, std::move(holder));
}

}  // namespace wavekiln
