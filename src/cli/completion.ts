import { BACKENDS } from '../backends/backends.ts';
import { Exit, Failure } from '../base/failure.ts';
import { print } from '../base/output.ts';
import { isOver, liveBoxes } from '../boxes/store/boxes.ts';
import { listPlans } from '../boxes/store/plans.ts';
import type { Invocation } from '../settings/settings.ts';
import { negatedFlags, optionList } from '../settings/table.ts';
import { looseWords } from './args.ts';
import { type Command, flagsIn, subcommandIn } from './command.ts';

/** Each passes the words before the cursor to `completion -- WORD...`, and offers files where that prints nothing. */
const SCRIPTS = new Map([
  [
    'bash',
    `_agor_sandbox() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do
    [[ $word == "$2"* ]] && COMPREPLY+=("$(printf %q "$word")")
  done < <(agor-sandbox completion -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _agor_sandbox agor-sandbox`,
  ],
  [
    'zsh',
    `#compdef agor-sandbox
_agor_sandbox() {
  local -a found=(\${(f)"$(agor-sandbox completion -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -a found || _files
}
if [[ $funcstack[1] == _agor-sandbox ]]; then _agor_sandbox; else compdef _agor_sandbox agor-sandbox; fi`,
  ],
  [
    'fish',
    `function __agor_sandbox
  set -l word (commandline -ct)
  agor-sandbox completion -- (commandline -opc)[2..] "$word" 2>/dev/null | string match -r '.+'
  or __fish_complete_path "$word"
end
complete -c agor-sandbox -f -a '(__agor_sandbox)'`,
  ],
]);

/** What may stand in the place of the last word. */
function candidates(commands: Record<string, Command>, typed: string[], stateDir: string): string[] {
  const [before, current = ''] = [typed.slice(0, -1), typed.at(-1)];
  if (before.includes('--')) return [];
  const command = commands[before.find((word) => Object.hasOwn(commands, word)) ?? ''];
  const [, ...words] = command ? looseWords(before, command) : [];
  const sub = command && subcommandIn(command, words);
  const own = sub && command ? flagsIn(sub.topic, command) : Object.entries(command?.flags ?? {});
  const flags = [...own, ...optionList().map(([, flag, option]) => [flag, option] as const)];
  if (current.startsWith('-'))
    return [...flags.map(([flag]) => flag), ...negatedFlags(), 'help'].map((flag) => `--${flag}`);
  if (before.at(-1) === '--backend') return BACKENDS.names;
  if (flags.some(([flag, { value }]) => value && before.at(-1) === `--${flag}`)) return [];
  if (!command) return Object.keys(commands);
  if (command === commands.completion) return [...SCRIPTS.keys()];
  if (!sub) {
    const names = Object.keys(command.subcommands ?? {}).map((name) => name.split(' '));
    return names.flatMap((parts) => (words.every((word, index) => word === parts[index]) && parts[words.length]) || []);
  }
  const place = sub.words.length === 0 || sub.topic.usage.includes('BOX...') ? sub.topic.usage : '';
  if (/^\[?BOX/.test(place)) return liveBoxes(stateDir).flatMap((box) => (isOver(box) ? [] : [box.label, box.id]));
  return place.startsWith('PLAN') ? listPlans(stateDir).found.map(({ id }) => id) : [];
}

export async function complete(
  commands: Record<string, Command>,
  { words: [shell], rest, settings }: Invocation,
): Promise<number> {
  const found = shell === undefined && rest.length > 0 && candidates(commands, rest, settings.stateDir);
  const lines = found ? found.filter((word) => !/\p{Cc}/u.test(word)) : [SCRIPTS.get(shell ?? '')];
  for (const line of new Set(lines)) {
    if (line === undefined) throw new Failure(Exit.usage, '"completion" needs a shell.', 'Name bash, zsh or fish.');
    print(line);
  }
  return 0;
}
