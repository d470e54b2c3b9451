//===- Faults.cpp - Errors in place of crashes on the CPU -----------------===//

#include "Faults.h"
#include "quant-opt/Runtime/Error.h"

#include "llvm/Support/SaveAndRestore.h"

#include <csetjmp>

using namespace quant_opt;

namespace {

/// Generated code has nothing to unwind, so a fault jumps straight out of it.
struct Call {
  std::jmp_buf *start = nullptr;
  llvm::DenseSet<void *> temporaries;
  /// Null if memory ran out.
  const char *failedAssertion = nullptr;
};

} // namespace

static Call &getCall() {
  thread_local Call call;
  return call;
}

[[noreturn]] static void leave() { std::longjmp(*getCall().start, 1); }

static void *track(void *memory, size_t bytes) {
  if (memory)
    getCall().temporaries.insert(memory);
  else if (bytes != 0)
    leave();
  return memory;
}

static bool runsToEnd(llvm::function_ref<void()> code) {
  std::jmp_buf start;
  llvm::SaveAndRestore outer(getCall().start, &start);
  if (setjmp(start) != 0)
    return false;
  code();
  return true;
}

llvm::orc::SymbolMap
cpu::getFaultHandlers(llvm::orc::MangleAndInterner mangle) {
  return {{mangle("malloc"), exportToJit(+[](size_t bytes) {
             return track(std::malloc(bytes), bytes);
           })},
          {mangle("calloc"), exportToJit(+[](size_t count, size_t bytes) {
             return track(std::calloc(count, bytes), bytes);
           })},
          {mangle("free"), exportToJit(+[](void *memory) {
             getCall().temporaries.erase(memory);
             std::free(memory);
           })},
          {mangle("puts"), exportToJit(+[](const char *text) {
             getCall().failedAssertion = text;
           })},
          {mangle("abort"), exportToJit(&leave)}};
}

void cpu::callGuarded(void (*entry)(void **), void **arguments) {
  getCall().failedAssertion = nullptr;
  getCall().temporaries.clear();
  if (runsToEnd([&] { entry(arguments); }))
    return;
  llvm::for_each(getCall().temporaries, std::free);
  if (const char *message = getCall().failedAssertion)
    throw runtime::Error(QuantOptErrorArgument, message);
  throw std::bad_alloc();
}

const char *cpu::catchAssertion(llvm::function_ref<void()> code) {
  return runsToEnd(code) ? nullptr : getCall().failedAssertion;
}

void cpu::failAssertion(const char *message) {
  getCall().failedAssertion = message;
  leave();
}
