quant_opt_library(QuantOptRun HostTensor.cpp Meaning.cpp Random.cpp Replay.cpp Workload.cpp
                  LINK QuantOptProgram QuantOptQuantExt QuantOptRuntime)
