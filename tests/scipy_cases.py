"""Prints seeded samples, with what SciPy and NumPy make of them."""

import json

import numpy as np
from scipy import stats

random = np.random.default_rng(0)
cases = []
for count in (2, 3, 5, 30, 1000):
    for level, shift in ((0.5, 1e-3), (0.95, 0.3), (0.9999, 4.0)):
        a, b = random.normal(shift, 1, count), random.normal(0, 3, count + 2)
        expected = {f"quantile(r.a, {level})": np.quantile(a, level), "round(r.a[0], 2)": np.round(a[0], 2)}
        expected |= {"exp(r.a)[1]": np.exp(a[1]), "log(abs(r.a))[1]": np.log(abs(a[1]))}
        tests = {"ci(r.a": stats.ttest_1samp(a, 0), "welch(r.a, r.b": stats.ttest_ind(a, b, equal_var=False)}
        for call, test in tests.items():
            low, high = test.confidence_interval(level)
            fields = {"low": low, "high": high, "p": test.pvalue}
            expected |= {f"{call}, {level}).{field}": value for field, value in fields.items()}
        cases.append({"a": a.tolist(), "b": b.tolist(), "expected": expected})
print(json.dumps(cases))
