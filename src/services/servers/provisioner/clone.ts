import { join } from 'node:path';
import { listDir } from '../../../base/files.ts';
import { inheritedEnv } from '../../../base/host-env.ts';
import { warn } from '../../../base/output.ts';
import { tryLstat } from '../../../base/paths.ts';
import { Redactor } from '../../../base/redact.ts';
import { lastWords, type Result } from '../../../base/spawn.ts';
import type { ServiceSettings } from '../../../settings/settings.ts';
import { readGitToken } from '../../token.ts';
import { type ProgramOptions, runProgram } from '../program.ts';
import { failed } from '../refusal.ts';

const MOST_FILES = 200_000;
/** The kernel stops git at a file of this many 512-byte blocks, and a fetch is kept as one file. */
const WITH_SIZE_LIMIT = 'ulimit -f "$1" && shift && exec git "$@"';

export interface Source {
  repo: string;
  ref: string;
}

const NO_SUCH_REF = /couldn't find remote ref|not our ref|unadvertised|single revision/i;

/** git's own words may name the host's proxy or files, so the caller gets only their kind. */
const TROUBLES: [RegExp, string][] = [
  [NO_SUCH_REF, 'it has no such branch, tag or commit'],
  [/authentication failed|could not read username|error: 40[13]/i, "the git host refused the host's token"],
  [/not found/i, "it does not exist, or the host's token cannot see it"],
  [/error: 30\d/i, 'it has moved, and redirects are not followed'],
  [/fsck error|invalid path/i, 'git found it malformed'],
  [/unable to access/i, 'the git host cannot be reached'],
];

/** The user's own git settings stay out: their filters and helpers would run on what the repository names. */
function gitEnv(authorization: string | undefined): Record<string, string> {
  const config = Object.entries({
    'fetch.unpackLimit': '1',
    'fetch.fsckObjects': 'true',
    'http.followRedirects': 'false',
    'core.hooksPath': '/dev/null',
    'core.attributesFile': '/dev/null',
    // The reflog would carry the host's name into the sandbox.
    'core.logAllRefUpdates': 'false',
    'maintenance.auto': 'false',
    ...(authorization && { 'http.extraHeader': `Authorization: Basic ${authorization}` }),
  });
  return {
    ...inheritedEnv(),
    HOME: '/nonexistent',
    GIT_CONFIG_GLOBAL: '/dev/null',
    GIT_CONFIG_NOSYSTEM: '1',
    LC_ALL: 'C',
    GIT_TERMINAL_PROMPT: '0',
    GIT_ALLOW_PROTOCOL: 'http:https',
    GIT_CONFIG_COUNT: `${config.length}`,
    ...Object.fromEntries(config.map(([key], index) => [`GIT_CONFIG_KEY_${index}`, key])),
    ...Object.fromEntries(config.map(([, value], index) => [`GIT_CONFIG_VALUE_${index}`, value])),
  };
}

/** Adds up `git ls-tree -r -t -l` as it is printed, since a small fetch can hold a tree that takes hours to list. */
function treeMeter(mostBytes: number, onExcess: () => void): ProgramOptions['onOutput'] {
  let [rest, bytes, files] = ['', 0, 0];
  return (_, chunk) => {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop() ?? '';
    files += lines.length;
    for (const line of lines) bytes += Number(/ (\d+)\t/.exec(line)?.[1] ?? 0);
    if (bytes > mostBytes || files > MOST_FILES) onExcess();
  };
}

/** git does not say when the size limit stopped it, but it leaves the file. */
function largestPack(folder: string): number {
  const packs = join(folder, '.git', 'objects', 'pack');
  return Math.max(0, ...listDir(packs).map((name) => tryLstat(join(packs, name))?.size ?? 0));
}

/** Checks out one commit in an empty folder, and returns its id. The token is in git's environment and nowhere else. */
export async function clone(
  { repo, ref }: Source,
  folder: string,
  { gitHost, gitTokenFile, cloneLimit }: ServiceSettings,
  abort: AbortSignal,
): Promise<string> {
  const token = gitTokenFile && readGitToken(gitTokenFile);
  const authorization =
    token && Buffer.from(token.includes(':') ? token : `x-access-token:${token}`).toString('base64');
  const secrets = new Redactor();
  secrets.hide(token, authorization);
  const mostBytes = cloneLimit * 1024 ** 2;
  const tooLarge = failed(`${repo} has more than ${cloneLimit} MB or ${MOST_FILES} files. See --clone-limit.`);

  const attempt = (args: string[], options: Partial<ProgramOptions> = {}) =>
    runProgram(['/bin/sh', '-c', WITH_SIZE_LIMIT, 'git', `${mostBytes / 512}`, ...args], {
      env: gitEnv(args[0] === 'fetch' ? authorization : undefined),
      cwd: folder,
      abort,
      ...options,
    });
  const checked = (result: Result) => {
    if (result.code === 0) return result.stdout.trim();
    warn(secrets.redact(`cloning ${repo} failed: ${lastWords(result)}`));
    if (largestPack(folder) >= mostBytes) throw tooLarge;
    const trouble = TROUBLES.find(([pattern]) => pattern.test(result.stderr))?.[1] ?? "see the host's log";
    throw failed(`${repo} could not be cloned at ${ref}: ${trouble}.`);
  };
  const git = async (...args: string[]) => checked(await attempt(args));

  await git('init', '--quiet', '--template=');
  await git('remote', 'add', 'origin', `${gitHost}/${repo}.git`);
  const fetch = ['fetch', '--quiet', '--no-recurse-submodules'];
  const shallow = await attempt([...fetch, '--no-tags', '--depth=1', 'origin', ref]);
  // No server resolves a short commit id, and some serve no commit but a branch's last.
  const needsHistory = /^[0-9a-f]{7,40}$/i.test(ref) && NO_SUCH_REF.test(shallow.stderr);
  if (needsHistory) await git(...fetch, '--tags', 'origin');
  else checked(shallow);
  const commit = await git('rev-parse', '--verify', `${needsHistory ? ref : 'FETCH_HEAD'}^{commit}`);

  const excess = new AbortController();
  const onOutput = treeMeter(mostBytes, () => excess.abort(tooLarge));
  checked(
    await attempt(['ls-tree', '-r', '-t', '-l', commit], {
      onOutput,
      buffer: { stdout: false },
      abort: AbortSignal.any([abort, excess.signal]),
    }),
  );
  await git('checkout', '--quiet', '--detach', commit);
  return commit;
}
