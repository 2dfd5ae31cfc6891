import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type ParseError, parse as parseJsonc } from 'jsonc-parser';
import * as toml from 'smol-toml';
import { Exit, Failure } from '../base/failure.ts';
import { decodeText, listDir, MIB, readOperatorFile } from '../base/files.ts';
import { isMapping } from '../base/json.ts';
import { contains, linksAlong, realPath, tryLstat } from '../base/paths.ts';
import { credentialIn } from '../environment/credentials.ts';
import type { Settings } from '../settings/settings.ts';
import { importedBy } from './imports.ts';
import { configWithoutKeys, fileWithoutKeys } from './without-keys.ts';

/* Copies of the user's agent settings, without their keys and the host's proxy. */

const MOST_FILES = 5000;
const MOST_BYTES = 100 * MIB;
const OFF = 'or pass --no-agent-settings.';

type Clean = (file: string) => string;

/** One that cannot be read stops the launch, since it may hold a rule that must apply. */
function readConfig(file: string, isToml: boolean): object {
  const text = readOperatorFile("the agent's settings file", file, MIB) ?? '';
  try {
    if (isToml) return toml.parse(text, { integersAsBigInt: 'asNeeded' });
    const errors: ParseError[] = [];
    const parsed = parseJsonc(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
    if (errors.length === 0) return parsed ?? {};
  } catch {
    // The parser's own message quotes the file, which may hold a key.
  }
  const what = `the agent's settings file ${file} is not valid ${isToml ? 'TOML' : 'JSON'}.`;
  throw new Failure(Exit.usage, what, `Correct it, ${OFF}`);
}

/** As OpenCode joins its files: table by table, and any other value whole. */
function layOver(under: unknown, over: unknown): unknown {
  if (!isMapping(under) || !isMapping(over)) return over;
  const laid = Object.entries(over).map(([name, value]) => [name, layOver(under[name], value)]);
  return { ...under, ...Object.fromEntries(laid) };
}

/** The text of one file that stands for `files`, which have one format. */
export function cleanConfig(
  files: string[],
  dropped: string[],
  adapt = (config: Record<string, unknown>) => config,
): string {
  const isToml = files.some((file) => file.endsWith('.toml'));
  const whole = files.map((file): unknown => readConfig(file, isToml)).reduce(layOver);
  const kept = Object.entries(whole as object).filter(([name]) => !dropped.includes(name));
  const clean = configWithoutKeys(adapt(Object.fromEntries(kept)));
  return isToml ? toml.stringify(clean as object) : JSON.stringify(clean, null, 2);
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

  const copyFile = (from: string, to: string, mode: number, clean?: Clean) => {
    const content = clean && /\.(jsonc?|toml)$/.test(from) ? clean(from) : fileWithoutKeys(withImports(from));
    writeFileSync(to, content, { mode: mode & 0o100 ? 0o755 : 0o644 });
  };

  return (source: string, target: string, clean?: Clean): void => {
    // `top` is the real folder that the walk last entered by a link.
    const copy = (path: string, top: string): void => {
      const [from, to] = [join(source, path), join(target, path)];
      const [real, isLink] = [realPath(from), tryLstat(from)?.isSymbolicLink()];
      const stats = tryLstat(real);
      if (!stats || /^(\.git|\.env.*|\.system)$/.test(basename(from)) || (isLink && isClosed(from))) return;
      // A link inside a skill may be a stranger's. A manager of dotfiles links each file to one with the same path.
      if (isLink && path.includes('/') && !real.endsWith(join(basename(source), path))) {
        if (contains(top, real)) symlinkSync(relative(realPath(dirname(from)), real) || '.', to);
        return;
      }
      bytes += stats.size;
      if (stats.isFile()) files++;
      if (files > MOST_FILES || bytes > MOST_BYTES) {
        const what = `the agent's settings have more than ${MOST_FILES} files or 100 MiB, counted up to ${from}.`;
        throw new Failure(Exit.usage, what, `Move the large ones away, ${OFF}`);
      }
      mkdirSync(stats.isDirectory() ? to : dirname(to), { recursive: true });
      if (stats.isDirectory()) for (const name of listDir(from)) copy(join(path, name), isLink ? real : top);
      if (stats.isFile()) copyFile(from, to, stats.mode, clean);
    };
    copy('', realPath(source));
  };
}
