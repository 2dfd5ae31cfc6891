import { homedir } from 'node:os';
import { placeOf } from '../agor/commands.ts';
import { readStdinJson } from '../agor/payload-reader.ts';
import { reportFailure } from '../agor/reply.ts';
import { handleStop } from '../agor/stop.ts';
import { readTask, secretsOf, type Task } from '../agor/task.ts';
import { BACKENDS } from '../backends/backends.ts';
import { asFailure, Exit, Failure } from '../base/failure.ts';
import { Log } from '../base/log.ts';
import { expandPath } from '../base/paths.ts';
import { newLogPath } from '../model/log-files.ts';
import { finishAbandoned } from '../sandbox/abandoned.ts';
import { loadSettings } from '../settings/load.ts';
import type { LoadedSettings, Settings } from '../settings/settings.ts';
import { OPTIONS } from '../settings/table.ts';
import { parseArgs, refuseAsCommand } from './args.ts';

async function attempt<T>(work: () => T | Promise<T>): Promise<T | Failure> {
  try {
    return await work();
  } catch (error) {
    return asFailure(error);
  }
}

async function settingsFrom(argv: string[]): Promise<LoadedSettings> {
  const args = parseArgs(argv);
  const extra = [...args.words, ...args.rest][1];
  if (extra === undefined) return loadSettings(args.given, process.env, BACKENDS);
  throw new Failure(Exit.usage, 'the launcher takes at most one argument, SESSION_ID.', 'See "agor-sandbox --help".');
}

/** With broken settings, the little that is needed to report them is taken from the command line as it stands. */
function guessSettings(argv: string[]): Pick<Settings, 'dryRun' | 'stateDir'> {
  const words = argv.flatMap((arg) => /^(--state-dir)=(.*)$/s.exec(arg)?.slice(1) ?? arg);
  const named = words.includes('--state-dir')
    ? words[words.lastIndexOf('--state-dir') + 1]
    : process.env.AGOR_SANDBOX_STATE_DIR;
  return {
    dryRun:
      argv.some((arg) => /^--dry/.test(arg)) || !/^(0|false|no|off|)$/i.test(process.env.AGOR_SANDBOX_DRY_RUN ?? ''),
    stateDir: expandPath(named || OPTIONS.stateDir.default, homedir(), '.'),
  };
}

async function carryOut(task: Task, { settings, settingsArgv }: LoadedSettings, log: Log): Promise<number> {
  const place = placeOf(task, settings);
  if (settings.dryRun) return (await import('../commands/launch-preview.ts')).dryRun(task, settings);
  const stop = handleStop(log);
  try {
    await finishAbandoned(settings.stateDir, (message) => log.say(message));
    if (place === 'sandbox') return await (await import('../commands/launch.ts')).launch(task, settings, log, stop);
    const onHost =
      place === 'app' ? await (await import('../agor/upkeep/environment.ts')).throughApp(task, settingsArgv) : task;
    return await (await import('../agor/upkeep/on-host.ts')).runOnHost(onHost, settings, log, stop);
  } finally {
    await stop.unlessStopping();
  }
}

/** The command that Agor's template names. Stdin is read before anything is judged, so Agor's write never breaks. */
export async function runLauncher(argv: string[]): Promise<number> {
  const json = await attempt(readStdinJson);
  const loaded = await attempt(() => settingsFrom(argv));
  if (json instanceof Failure && !(loaded instanceof Failure)) refuseAsCommand(argv);
  const task = json instanceof Failure ? json : await attempt(() => readTask(json));
  const { dryRun, stateDir } = loaded instanceof Failure ? guessSettings(argv) : loaded.settings;
  const isReal = !dryRun && !(task instanceof Failure);
  const log = new Log(isReal ? newLogPath(stateDir, task.id ?? task.command) : undefined);
  log.secrets.hide(...secretsOf(json), process.env.USAI_API_KEY);

  const outcome = await attempt(() => {
    if (loaded instanceof Failure) throw loaded;
    if (task instanceof Failure) throw task;
    return carryOut(task, loaded, log);
  });
  log.flush();
  if (!(outcome instanceof Failure)) {
    // Upkeep runs on every keystroke of autocomplete, so one that went well and said nothing leaves no file.
    if (outcome !== 0 || log.hasText) log.note(`the executor exited with code ${outcome}.`);
    return outcome;
  }
  log.say(outcome.message);
  if (isReal) await reportFailure(task, outcome.exitCode, log.secrets.redact(outcome.message));
  return outcome.exitCode;
}
