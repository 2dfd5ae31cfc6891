import { parseHostPort } from '../../base/hosts.ts';

const CAPS = /^caps:\n(?: .*\n)*/m;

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
export function renderKit(template: string, allow: string[], context: string): string {
  const bad = allow.find((entry) => parseHostPort(entry) === undefined);
  if (bad !== undefined) throw new Error(`${JSON.stringify(bad)} is not a host`);
  const entries = allow.map((entry) => `      - "${entry}"\n`).join('');
  const spec = template.replaceAll('\r\n', '\n').replace(/^#.*\n/gm, '');
  const filled = spec.replace(CAPS, () => (entries === '' ? '' : `caps:\n  network:\n    allow:\n${entries}`));
  return context === '' ? filled : `${filled}\n${blockLines(context)}`;
}
