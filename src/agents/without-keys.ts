import { OF_THE_NETWORK } from '../base/host-env.ts';
import { hideShapes } from '../base/redact.ts';

/* Takes keys out of the user's agent settings. What only says where a key comes from stays, so that it still works. */

const SECRET_NAME =
  /token$|secret|passw|credential|(api|access|private).?key$|_key$|^key$|authorization|cookie|headers$|_pat$/i;
const NAMES_A_VARIABLE = /^env_key$|^env_http_headers$/;
/** A value that the tool fills in from a variable. */
const REFERENCE = /^((Bearer|Basic|token) )?(\$[A-Z_][A-Z\d_]*|\$\{\w+\}|\{env:\w+\})$/;
/** Where a key or a URL's password would stand: a variable, a format or a blank, a pattern, and a guide's words. */
const STAND_INS = [
  /^["']?\$([({]|([A-Z_][A-Z\d_]*|[a-z_]+)["']?$)/,
  /^(\{.*\}|<.*>|%s)$/,
  /^([[\]\\]|\.[*+])/,
  /^([A-Z]+(_[A-Z]+)+|auth(entica|oriza)tion\.?)$/,
];

function textWithoutKeys(text: string): string {
  return hideShapes(text, (found) => STAND_INS.some((form) => form.test(found.replace(/^.*?:/, ''))));
}

/** A program or an archive would not survive a change. Latin-1 gives every other byte back as it was. */
export function fileWithoutKeys(bytes: Buffer): Buffer {
  return bytes.includes(0) ? bytes : Buffer.from(textWithoutKeys(bytes.toString('latin1')), 'latin1');
}

function isReference(value: unknown): boolean {
  return typeof value === 'string' && REFERENCE.test(value);
}

function argumentsWithoutKeys(words: unknown[]): unknown[] {
  const isSecretFlag = (word: unknown) =>
    typeof word === 'string' && /^--?[\w-]+$/.test(word) && SECRET_NAME.test(word);
  return words.map((word, index) => {
    if (isSecretFlag(words[index - 1])) return isReference(word) ? word : '';
    const [, name = '', value] = (typeof word === 'string' && /^([\w-]+)=(.*)$/s.exec(word)) || [];
    return SECRET_NAME.test(name) && !isReference(value) ? `${name}=` : configWithoutKeys(word);
  });
}

/** Undefined if nothing of it stays. */
function settingWithoutKeys(name: string, value: unknown): unknown {
  if (OF_THE_NETWORK.some((pattern) => pattern.test(name))) return undefined;
  if (!SECRET_NAME.test(name) || NAMES_A_VARIABLE.test(name)) return configWithoutKeys(value);
  // A rule can have any name, such as that of a file of secrets.
  if (typeof value === 'string') return /^(allow|ask|deny)$/.test(value) || isReference(value) ? value : undefined;
  if (!/headers$/i.test(name)) return configWithoutKeys(value);
  const headers = Object.entries(value ?? {}).filter(([, each]) => isReference(each));
  return headers.length > 0 ? Object.fromEntries(headers) : undefined;
}

/** The host's proxy and authorities go too. */
export function configWithoutKeys(value: unknown): unknown {
  if (typeof value === 'string') return textWithoutKeys(value);
  if (Array.isArray(value)) return argumentsWithoutKeys(value);
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  const settings = Object.entries(value).map(([name, inner]) => [name, settingWithoutKeys(name, inner)]);
  return Object.fromEntries(settings.filter(([, kept]) => kept !== undefined));
}
