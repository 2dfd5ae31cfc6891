import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type ParseError, parse as parseJsonc } from 'jsonc-parser/lib/esm/main.js';
import * as toml from 'smol-toml';
import { decodeText } from '../../base/decode.ts';
import { Exit, Failure } from '../../base/failure.ts';
import { listDir, MIB, readOperatorFile } from '../../base/files.ts';
import { contains, linksAlong, realPath, tryLstat } from '../../base/paths.ts';
import { Redactor } from '../../base/redact.ts';
import { credentialIn } from '../../environment/credentials.ts';
import type { Settings } from '../../settings/settings.ts';
import { OF_THE_NETWORK } from '../payload-env.ts';
import { importedBy } from './imports.ts';

/* Copies of the user's agent settings, without their keys and the host's proxy. */

const SECRET_NAME =
  /token$|secret|passw|credential|(api|access|private).?key$|_key$|^key$|authorization|cookie|headers$|_pat$/i;
const NAMES_A_VARIABLE = /^env_key$|^env_http_headers$/;
const MOST_FILES = 5000;
const MOST_BYTES = 100 * MIB;
const OFF = 'or pass --no-agent-settings.';

function withoutKeys(value: unknown, redactor: Redactor): unknown {
  if (typeof value === 'string') return redactor.redact(value);
  if (Array.isArray(value)) {
    const isSecretFlag = (word: unknown) => /^--?[\w-]+$/.test(String(word)) && SECRET_NAME.test(String(word));
    return value.map((item, index) => {
      const [flag, ...rest] = typeof item === 'string' ? item.split('=') : [];
      if (isSecretFlag(value[index - 1])) return '';
      return rest.length > 0 && /^[\w-]+$/.test(flag ?? '') && SECRET_NAME.test(flag ?? '')
        ? `${flag}=`
        : withoutKeys(item, redactor);
    });
  }
  if (typeof value !== 'object' || value === null || value instanceof Date) return value;
  // A rule can have any name, such as that of a file of secrets.
  const isSecret = (name: string, inner: unknown) =>
    SECRET_NAME.test(name) &&
    !NAMES_A_VARIABLE.test(name) &&
    (typeof inner === 'string' ? !/^(allow|ask|deny)$/.test(inner) : /headers$/i.test(name));
  const isOfNetwork = (name: string) => OF_THE_NETWORK.some((pattern) => pattern.test(name));
  const kept = Object.entries(value).filter(([name, inner]) => !isSecret(name, inner) && !isOfNetwork(name));
  return Object.fromEntries(kept.map(([name, inner]) => [name, withoutKeys(inner, redactor)]));
}

/** One that cannot be read stops the launch, since it may hold a rule that must apply. */
export function cleanConfig(
  file: string,
  dropped: string[],
  adapt = (config: Record<string, unknown>) => config,
): string {
  const text = readOperatorFile("the agent's settings file", file, MIB) ?? '';
  const isToml = file.endsWith('.toml');
  try {
    const errors: ParseError[] = [];
    const parsed = isToml
      ? toml.parse(text)
      : parseJsonc(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    if (errors.length > 0) throw new Error();
    const kept = Object.entries(parsed ?? {}).filter(([name]) => !dropped.includes(name));
    const clean = withoutKeys(adapt(Object.fromEntries(kept)), new Redactor());
    return isToml ? toml.stringify(clean as object) : JSON.stringify(clean, null, 2);
  } catch {
    throw new Failure(
      Exit.usage,
      `the agent's settings file ${file} is not valid ${isToml ? 'TOML' : 'JSON'}.`,
      `Correct it, ${OFF}`,
    );
  }
}

/** Returns a function that copies a file or folder. With `clean`, each JSON or TOML file in it is one of settings. */
export function settingsCopier(settings: Settings, folder: string, importing: string[] = []) {
  const { home, dataHome, stateDir, usaiKeyFile, secret } = settings;
  const closed = [dataHome, stateDir, ...(usaiKeyFile ? [usaiKeyFile] : []), ...secret.map(({ file }) => file)].map(
    realPath,
  );
  // People link their skills in from elsewhere. A link in a worktree, though, is any task's to turn.
  const isClosed = (path: string) =>
    [realPath(path), ...linksAlong(path).map((link) => link.path)].some((place) =>
      closed.some((top) => contains(top, place) || contains(place, top)),
    ) || credentialIn(realPath(path), home) !== undefined;
  let [files, bytes] = [0, 0];
  const withImports = (file: string) => {
    const own = readFileSync(file);
    const mayImport = file.endsWith('.md') && importing.some((name) => contains(join(folder, name), file));
    const more = mayImport ? importedBy(file, decodeText(own), { home, folder, isClosed }) : '';
    return more ? Buffer.from(decodeText(own) + more) : own;
  };

  return function copy(from: string, to: string, clean?: (file: string) => string, depth = 0): void {
    const isLink = tryLstat(from)?.isSymbolicLink();
    const stats = tryLstat(realPath(from));
    if (!stats || /^(\.git|\.env.*|\.system)$/.test(basename(from)) || (isLink && (depth > 1 || isClosed(from))))
      return;
    bytes += stats.size;
    if (++files > MOST_FILES || bytes > MOST_BYTES) {
      const what = `the agent's settings have more than ${MOST_FILES} files or 100 MiB, counted up to ${from}.`;
      throw new Failure(Exit.usage, what, `Move the large ones away, ${OFF}`);
    }
    mkdirSync(stats.isDirectory() ? to : dirname(to), { recursive: true });
    if (stats.isDirectory()) for (const name of listDir(from)) copy(join(from, name), join(to, name), clean, depth + 1);
    if (!stats.isFile()) return;
    const isConfig = clean && /\.(jsonc?|toml)$/.test(from);
    // Latin-1 gives every byte back as it was.
    const content = isConfig
      ? clean(from)
      : Buffer.from(new Redactor().redact(withImports(from).toString('latin1')), 'latin1');
    writeFileSync(to, content, { mode: stats.mode & 0o100 ? 0o755 : 0o644 });
  };
}
