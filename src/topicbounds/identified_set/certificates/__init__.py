"""Outer bounds: proofs that no exact factorization of one fit takes a statistic beyond them."""
