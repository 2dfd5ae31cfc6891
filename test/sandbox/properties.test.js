import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import t from 'tap';
import { parse } from 'yaml';
import { awkwardText, holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';

const { renderKit } = await importSource('backends/acq/kit.ts');
const { parseHostPort } = await importSource('net/hosts.ts');
const { sandboxName } = await importSource('model/layout.ts');

const template = readFileSync(new URL('../../kits/agor-daemon-egress/spec.yaml', import.meta.url), 'utf8');
const host = fc
  .tuple(fc.domain(), fc.option(fc.integer({ min: 1, max: 65535 })))
  .map(([name, port]) => (port ? `${name}:${port}` : name));
const visible = (text) => text.replace(/[\s\p{Cc}]/gu, '');

await holds(
  t,
  'a name suits both backends, has one length, and is never given twice',
  fc.property(fc.option(awkwardText, { nil: undefined }), (id) => {
    const name = sandboxName('agor-', id);
    return /^agor-[a-z0-9]{12}-[a-z0-9]{10}$/.test(name) && name !== sandboxName('agor-', id);
  }),
);

await holds(
  t,
  'a kit holds the given hosts, and its context stays text',
  fc.property(fc.array(host), awkwardText, (allow, context) => {
    const spec = renderKit(template, allow, context);
    const [{ caps, agentContext, ...rest }, { caps: _, agentContext: own, ...expected }] = [
      parse(spec),
      parse(template),
    ];
    const afterContext = spec
      .slice(spec.indexOf('\nagentContext:') + 1)
      .split('\n')
      .slice(1);
    return (
      JSON.stringify([caps?.network.allow ?? [], rest]) === JSON.stringify([allow, expected]) &&
      visible(agentContext) === visible(own + context) &&
      // acq's awk takes any line that starts in the first column for a new key.
      afterContext.every((line) => line === '' || line.startsWith('  '))
    );
  }),
);

await holds(
  t,
  'what passes for a host needs no quoting',
  fc.property(
    fc.tuple(host, awkwardText),
    ([start, more]) => parseHostPort(start + more) === undefined || /^[\w.:-]+$/.test(start + more),
  ),
);
