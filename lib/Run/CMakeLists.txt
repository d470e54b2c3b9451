quant_opt_library(QuantOptRun HostTensor.cpp Random.cpp Replay.cpp Workload.cpp
                  LINK QuantOptRuntime)
