// Runs each stored call, compares its results with the reference's, and times it.
//
//     self_test DATA_FOLDER
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <fstream>

#include "cases.h"
#include "device.h"

namespace {

constexpr int kTimedCalls = 10;

size_t size_of(Type type)
{
    constexpr size_t sizes[] = {2, 2, 4, 1, 1, 2, 2, 4, 4, 8};
    return sizes[static_cast<int>(type)];
}

template <typename T>
T as(const void* bytes)
{
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

// A long double holds every value of every type.
long double element(Type type, const char* data, size_t index)
{
    const char* bytes = data + index * size_of(type);
    switch (type) {
        case Type::f16: {
            const int bits = as<uint16_t>(bytes), exponent = bits >> 10 & 31, fraction = bits & 1023;
            const double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                              : exponent == 0  ? ldexp(fraction, -24)
                                               : ldexp(1024 + fraction, exponent - 25);
            return bits >> 15 ? -size : size;
        }
        case Type::bf16: {
            const uint32_t bits = uint32_t{as<uint16_t>(bytes)} << 16;
            return as<float>(&bits);
        }
        case Type::f32: return as<float>(bytes);
        case Type::i8: return as<int8_t>(bytes);
        case Type::u8: return as<uint8_t>(bytes);
        case Type::i16: return as<int16_t>(bytes);
        case Type::u16: return as<uint16_t>(bytes);
        case Type::i32: return as<int32_t>(bytes);
        case Type::u32: return as<uint32_t>(bytes);
        default: return as<int64_t>(bytes);
    }
}

std::vector<char> read_file(const std::string& path, size_t bytes)
{
    std::vector<char> data(bytes);
    std::ifstream file(path, std::ios::binary);
    if (!file.read(data.data(), bytes) || file.peek() != EOF) {
        throw std::runtime_error("cannot read " + path + " as " + std::to_string(bytes) + " bytes");
    }
    return data;
}

bool is_right(const Tensor& tensor, const std::vector<char>& result, const std::string& stem)
{
    const size_t bytes = result.size();
    const auto expected = read_file(stem + ".expected.bin", bytes);
    const auto allowed = read_file(stem + ".allowed.bin", 2 * bytes + tensor.elements);
    size_t wrong = 0;
    for (size_t i = 0; i < tensor.elements; ++i) {
        const long double got = element(tensor.type, result.data(), i);
        const long double low = element(tensor.type, allowed.data(), i);
        const long double high = element(tensor.type, allowed.data() + bytes, i);
        if (isnan(got) ? allowed[2 * bytes + i] : low <= got && got <= high) continue;
        if (wrong++ == 0) {
            printf("  %s[%zu] is %.9Lg, but the reference gives %.9Lg (allowed: %.9Lg to %.9Lg)\n", tensor.name, i, got,
                element(tensor.type, expected.data(), i), low, high);
        }
    }
    if (wrong) printf("  %zu of the %zu elements of %s are wrong\n", wrong, tensor.elements, tensor.name);
    return wrong == 0;
}

bool passes(ascdsl::Device& device, const Case& call, const std::string& folder)
{
    printf("%s\n", call.title);
    fflush(stdout);  // in case the kernel brings the process down
    int64_t workspace_bytes = 0;
    ascdsl::check_requirements(call.workspace(&workspace_bytes));
    void* workspace = device.allocate(workspace_bytes, true);
    std::vector<char*> pointers;
    for (const Tensor& tensor : call.tensors) {
        const size_t bytes = tensor.elements * size_of(tensor.type);
        pointers.push_back(device.allocate(bytes, tensor.role == Role::out));
        if (tensor.role == Role::out) continue;
        device.upload(pointers.back(), read_file(folder + tensor.name + ".input.bin", bytes).data(), bytes);
    }

    const auto launch = [&] { ascdsl::check_launch(call.launch(pointers.data(), workspace, device.stream)); };
    launch();
    device.wait();

    bool right = true;
    for (size_t i = 0; i < pointers.size(); ++i) {
        const Tensor& tensor = call.tensors[i];
        if (tensor.role == Role::in) continue;
        std::vector<char> result(tensor.elements * size_of(tensor.type));
        device.download(result.data(), pointers[i], result.size());
        right &= is_right(tensor, result, folder + tensor.name);
    }
    printf("  %s, %.1f us a call\n", right ? "ok" : "FAILED", device.microseconds(kTimedCalls, launch));
    return right;
}

}  // namespace

int main(int count, char** arguments)
{
    try {
        if (count != 2) throw std::runtime_error("usage: self_test DATA_FOLDER");
        ascdsl::Device device;
        device.open();
        printf("card: %s\n", device.card());
        size_t passed = 0;
        for (size_t i = 0; i < cases.size(); ++i) {
            passed += passes(device, cases[i], arguments[1] + ("/" + std::to_string(i + 1) + "/"));
        }
        device.close();
        printf("%zu of %zu calls passed\n", passed, cases.size());
        return passed == cases.size() ? 0 : 1;
    } catch (const std::exception& error) {
        fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}
