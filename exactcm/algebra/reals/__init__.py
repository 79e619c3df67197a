"""Fields with irrational numbers, such as sqrt(2), and with functions of parameters, such as exp(J/T)."""
