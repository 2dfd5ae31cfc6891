import { execaSync } from 'execa';
import fc from 'fast-check';
import t from 'tap';
import { awkwardText, holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';

const { quoteWords, splitWords } = await importSource('base/shell.ts');

const words = fc.array(awkwardText, { maxLength: 6 });
const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
const asShReads = (line) =>
  execaSync('sh', ['-c', `for word in ${line}; do printf '%s\\0' "$word"; done`])
    .stdout.split('\0')
    .slice(0, -1);

await holds(
  t,
  'sh reads quoted words back unchanged',
  fc.property(words, (list) => same(asShReads(quoteWords(list)), list)),
);
await holds(
  t,
  'and so does splitWords',
  fc.property(words, (list) => same(splitWords(quoteWords(list)), list)),
);

const byHand = `a\\ b "c \\"d\\" \\e" 'f'"'"'g' '' h\\\ni`;
t.same(splitWords(byHand), asShReads(byHand));
t.equal(splitWords(`an 'open quote`), undefined);
