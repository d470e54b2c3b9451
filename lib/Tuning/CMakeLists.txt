quant_opt_library(QuantOptTuning Candidates.cpp Compare.cpp Rig.cpp Round.cpp Tuner.cpp
                  LINK QuantOptProgram QuantOptRun)
