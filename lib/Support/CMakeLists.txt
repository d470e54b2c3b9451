quant_opt_library(QuantOptSupport Generics.cpp RowCount.cpp LINK QuantOptQuantExt)
