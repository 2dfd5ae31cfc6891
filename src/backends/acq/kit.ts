import { parseHostPort } from '../../net/hosts.ts';

const CAPS = /^caps:\n(?: .*\n)*/m;

/** A shell script that acq runs in the guest while it creates the sandbox. User 1000 is acq's `agent`. */
export interface KitCommand {
  user: '0' | '1000';
  lines: string[];
}

function commandEntry({ user, lines }: KitCommand): string {
  const head = ['- phase: install', `  user: "${user}"`, '  command:', '    - sh', '    - -c', '    - |'];
  return [...head, ...lines.map((line) => `      ${line}`)].map((line) => `  ${line}\n`).join('');
}

/** Control characters and Unicode's line breaks would end a line of YAML. */
function blockLines(text: string): string {
  const lines = text
    .split(/\r\n|[\n\r\u0085\u2028\u2029]/)
    .map((line) => line.replace(/(?!\t)[\p{Cc}\p{Cs}\uFEFF\uFFFE\uFFFF]/gu, ' '));
  return lines.map((line) => (line.trim() === '' ? '\n' : `  ${line}\n`)).join('');
}

/**
 * Fills the template in kits/agor-daemon-egress. acq reads a kit with awk and decodes no escapes, so a YAML library's
 * output would not do: hosts are checked instead of quoted, and text goes only into the closing block scalar.
 */
export function renderKit(template: string, allow: string[], context: string, commands: KitCommand[] = []): string {
  const bad = allow.find((entry) => parseHostPort(entry) === undefined);
  if (bad !== undefined) throw new Error(`${JSON.stringify(bad)} is not a host`);
  const entries = allow.map((entry) => `      - "${entry}"\n`).join('');
  const spec = template.replaceAll('\r\n', '\n').replace(/^#.*\n/gm, '');
  const filled = spec
    .replace(CAPS, () => (entries === '' ? '' : `caps:\n  network:\n    allow:\n${entries}`))
    .replace(/^commands:\n/m, (start) => start + commands.map(commandEntry).join(''));
  return context === '' ? filled : `${filled}\n${blockLines(context)}`;
}
