import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import t from 'tap';
import { parsePlainYaml } from '../../src/cli/plain-yaml.ts';
import { parseYaml } from '../../src/cli/yaml.ts';
import { awkwardText, holds } from '../support/seeded.js';

const join = (...parts) => fc.tuple(...parts).map((pieces) => pieces.join(''));
const one = (...choices) => fc.constantFrom(...choices);
const plain = one('local', '/a/b:ro', '~/key', '007', 'a.org:443', '"a: b"', "' c '", '""', '~', '...', 'a*');
const scalar = fc.oneof({ weight: 12, arbitrary: plain }, awkwardText, join(plain, awkwardText));
const end = one('', '', ' ', ' # note', '#x');
const line = fc.oneof(
  join(one('allow', 'mount', 'backend', 'kit', ' image'), one(': ', ':  ', ':'), scalar, end),
  join(one('allow', 'mount', 'prefix'), one(':'), end),
  join(one('kit', 'on-host'), one(': [', ': [ '), scalar, one(', ', ',', ' '), scalar, one(']', ' ]'), end),
  join(one('- ', '  - ', '  - ', '  -'), scalar, end),
  join(one('', '# ', '  # ', '---'), fc.oneof(one(''), awkwardText)),
);

let read = 0;
await holds(
  t,
  'whatever the quick reader takes, it reads as the library does',
  fc.property(fc.array(line, { maxLength: 4 }), one('\n', '\r\n'), (lines, lineEnd) => {
    const quick = parsePlainYaml(lines.join(lineEnd));
    if (quick === undefined) return true;
    read += Object.keys(quick).length;
    return isDeepStrictEqual(quick, parseYaml(lines.join(lineEnd)) ?? {});
  }),
  20_000,
);
t.ok(read > 1000, `it took ${read} settings`);
