import { MIB } from '../../base/files.ts';
import { warn } from '../../base/output.ts';
import { contains } from '../../base/paths.ts';
import { quoteWord } from '../../base/shell.ts';
import { findToolchain, type Toolchain } from '../../environment/toolchains.ts';
import { FREE_FOR_A_SPARE, MOST_SPARES } from '../../sandbox/spare-room.ts';
import { TOOLCHAINS } from '../../settings/development-options.ts';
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
    `with --prewarm, each prompt leaves a sandbox ready for the next, which then starts sooner than with no sandbox. Each takes about 0.5 GiB of memory, or a VM's, while it waits. There are at most ${MOST_SPARES}, and none is made with less than ${FREE_FOR_A_SPARE / MIB / 1024} GiB free. To do without, give --prewarm off.`,
  );
}

export function suggestToolchains({ toolchain, home }: Settings): void {
  const isUnderHome = (name: Toolchain) => findToolchain(name, home).some(({ path }) => contains(home, path));
  const found = TOOLCHAINS.filter((name) => !toolchain.includes(name) && isUnderHome(name));
  if (found.length === 0) return;
  const flags = [...toolchain, ...found].map((name) => `--toolchain ${name}`).join(' ');
  warn(`found toolchains in your home folder, which a sandbox does not see. To bring them in, add: ${flags}`);
}
