import fc from 'fast-check';

/** Checks a property on the same inputs in every run, and reports it as one assertion. */
export async function holds(t, name, property, numRuns = 300) {
  const report = await fc.check(property, { seed: 20261225, numRuns });
  t.notOk(report.failed, name, { counterexample: report.counterexample, error: String(report.errorInstance) });
}

/** Text that is rich in what shells, YAML and awk treat specially. */
export const awkwardText = fc.string({
  unit: fc.oneof(
    fc.constantFrom(...' \t\n\r\'"\\$`#:;,-*?[]{}&|<>~=!%\u2028\u0085\x1b', 'caps:', '- phase:'),
    fc.string({ unit: 'grapheme', maxLength: 2 }),
  ),
});
