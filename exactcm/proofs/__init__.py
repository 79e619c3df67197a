"""The prover, the certificate, and a checker that shares no search code with the prover."""
