//===- Nesting.cpp - Text that the parser can take ------------------------===//

#include "quant-opt/Program/Nesting.h"
#include "quant-opt/Runtime/Error.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace mlir;

void quant_opt::checkNesting(StringRef text, StringRef sourceName) {
  constexpr int kMaxDepth = 256;
  if (isBytecode(llvm::MemoryBufferRef(text, sourceName)))
    return;
  int depth = 0;
  for (StringRef rest = text; !rest.empty();) {
    if (rest.consume_front("//")) {
      rest = rest.split('\n').second;
    } else if (rest.consume_front("\"")) {
      while (!rest.empty() && !rest.consume_front("\""))
        rest = rest.substr(rest.front() == '\\' ? 2 : 1);
    } else if (!rest.consume_front("->") && !rest.consume_front("<=") &&
               !rest.consume_front(">=")) {
      depth += StringRef("([{<").contains(rest.front()) -
               StringRef(")]}>").contains(rest.front());
      if (depth > kMaxDepth)
        throw runtime::Error(QuantOptErrorCompile, sourceName.str(), ":",
                             text.drop_back(rest.size()).count('\n') + 1,
                             ": error: expected brackets nested at most ",
                             kMaxDepth, " deep");
      rest = rest.drop_front();
    }
  }
}
