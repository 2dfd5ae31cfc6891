import { loginAdvice } from '../../agor/login-advice.ts';
import { MIB } from '../../base/files.ts';
import { warn } from '../../base/output.ts';
import { quoteWord } from '../../base/shell.ts';
import { FREE_FOR_A_SPARE, MOST_SPARES } from '../../sandbox/spare-room.ts';
import type { Settings } from '../../settings/settings.ts';
import { optionList } from '../../settings/table.ts';

/** A flag replaces a list, so the values that it leaves out are named. */
export function warnOfDropped(before: Settings, after: Settings): void {
  for (const [key, flag, option] of optionList().filter(([, , { split }]) => split)) {
    const valuesIn = (settings: Settings) =>
      (settings[key as keyof Settings] as unknown[]).map((value) => option.write?.(value) ?? String(value));
    const dropped = valuesIn(before).filter((value) => !valuesIn(after).includes(value));
    const again = dropped.map((value) => `--${flag} ${quoteWord(option.show?.(value) ?? value)}`).join(' ');
    if (dropped.length > 0)
      warn(`warning: --${flag} replaces the earlier list, and drops some of it. To keep that, also give: ${again}`);
  }
}

export function sayCostOfSpares(): void {
  warn(
    `with prewarm, each prompt leaves a sandbox ready for the next, which then starts sooner than with no sandbox. Each takes about 0.5 GiB of memory, or a VM's, while it waits. There are at most ${MOST_SPARES}, and none is made with less than ${FREE_FOR_A_SPARE / MIB / 1024} GiB free. To do without, give --prewarm off.`,
  );
}

export function sayWhoNeedsKeys(settings: Settings): void {
  const { what, fix } = loginAdvice(settings);
  warn(`${what} ${fix}`);
}

/** Those that a repository's .agor.yml needs on Agor 0.21, whose daemon runs them on the host. */
const ENVIRONMENT_LINES = `environment:
  start: agor-sandbox app start --publish {{add 9000 branch.unique_id}}:3000 -- npm run dev
  stop: agor-sandbox app stop
  logs: agor-sandbox app logs --tail 100
  health: http://localhost:{{add 9000 branch.unique_id}}
  app: http://localhost:{{add 9000 branch.unique_id}}`;

export function sayHowAppsStart({ environments, onHost }: Settings): void {
  if (onHost.includes('environments')) return;
  if (!environments) {
    warn(
      "Agor's Start button is off, since it would run a branch's scripts on the host. To run apps in sandboxes with it, add --environments.",
    );
    return;
  }
  warn(
    `this Agor runs a branch's environment commands on the host, so each must call "agor-sandbox app". In .agor.yml:\n${ENVIRONMENT_LINES}`,
  );
}
