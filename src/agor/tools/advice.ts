const LOGIN =
  "logins that are kept on the host do not reach the sandbox. Save an API key for this tool in Agor's settings.";

export const HOOK_ADVICE: [RegExp, string] = [
  /Read-only file system.*\/hooks\/|\/hooks\/.*Read-only file system|refusing to install hooks/,
  "a git hook could not be installed, because the host's git would run it. Install it on the host, where every sandbox then uses it.",
];

/** What the tools print when the sandbox is the cause, and what to tell the user. */
const ADVICE: [RegExp, string][] = [
  [/Not logged in/, LOGIN],
  [
    /No conversation found|Codex thread lost|no rollout found/,
    'this conversation is not in the sandbox\'s state folder. If it began before agor-sandbox was set up, run "agor-sandbox init --import". Otherwise start a new session.',
  ],
  HOOK_ADVICE,
  [
    /Invalid API key|invalid x-api-key|Incorrect API key provided|API key not valid/,
    "the model's API refused the key. Save a current one in Agor's settings.",
  ],
];

/** The executor also prints this when a tool then finds a login of its own. */
const NO_KEY = /Resolved (ANTHROPIC|OPENAI|GEMINI)_API_KEY via daemon \(source: (none|native)\)/;

/** The tools complain early, so only the start of the output is searched. */
const SEARCHED_BYTES = 256 * 1024;

/** Watches the executor's output for failures whose cause is the sandbox. */
export function adviser(known = ADVICE): { watch(chunk: Buffer): void; adviceFor(exitCode: number): string[] } {
  let seen = '';
  return {
    watch(chunk) {
      if (seen.length < SEARCHED_BYTES) seen += chunk;
    },
    adviceFor(exitCode) {
      const found = known.flatMap(([pattern, advice]) => (pattern.test(seen) ? advice : []));
      return [...new Set([...found, ...(exitCode !== 0 && NO_KEY.test(seen) ? [LOGIN] : [])])];
    },
  };
}
