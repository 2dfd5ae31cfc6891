import type { PublishedPort } from '../model/apps.ts';
import { appPorts } from '../model/apps.ts';
import { contextFile } from '../model/layout.ts';
import type { Plan } from '../model/plan.ts';
import { storedHosts } from '../model/stored-rules.ts';
import { hasOwnWays } from '../protocol/job.ts';
import { lastTold } from '../repo/writers.ts';
import type { Settings } from '../settings/settings.ts';

function listed(items: string[]): string {
  return items.map((item) => `\`${item.replace(/[\p{Cc}`]/gu, '?')}\``).join(', ');
}

function aboutHome({ mounts }: Plan, isSecond: boolean): string {
  if (!mounts.some(({ isHome }) => isHome)) return 'Your home folder is emptied too.';
  const lasts =
    "Your home folder lasts between this user's turns in this branch, with what you install there. Save no key in it. `~/.gitconfig` and the package managers' settings that came with the sandbox are written anew for each turn.";
  return isSecond ? `${lasts} Another session has the usual home now, so you have a second one.` : lasts;
}

function aboutApp({ gate }: Plan, stateDir: string): string[] {
  const addresses = appPorts(stateDir, gate.appIn).map(({ port }) => `localhost:${port}`);
  if (addresses.length === 0) return [];
  return [
    `This branch's app is running, and you reach it at ${listed(addresses)}. It has the same files, in a sandbox of its own that outlasts this turn. Only the user can restart it, so start a server of your own at another port.`,
  ];
}

function aboutGit({ guard }: Plan, stateDir: string): string[] {
  if (!guard?.gitDir) return [];
  return [
    "Your commits, your own branches and new tags reach the user's repository by themselves. Other branches can only move forward. Hooks and most git settings that you add last for this branch's later turns, and do not apply to the user.",
    ...lastTold(stateDir, guard).map((message) => `After the last turn the user was told: ${listed([message])}`),
  ];
}

/** What the agent is told of its sandbox, as Markdown. */
export function briefingOf(plan: Plan, { stateDir }: Settings, ports: PublishedPort[], isSecond: boolean): string {
  const hosts = [...new Set([...plan.gate.rules, ...storedHosts(stateDir, plan.gate.repos)])];
  const others = hasOwnWays(plan.guest.channel)
    ? 'Some common public hosts may be open too.'
    : 'All others are closed.';
  const lines = [
    `You work in a sandbox. ${plan.guard ? `You can change ${listed([plan.guard.worktree])}.` : 'The workspace is read-only.'} Your home folder and /tmp are not the user's. The servers that you start end with this turn, and /tmp goes with the sandbox.`,
    aboutHome(plan, isSecond),
    `Open hosts: ${listed(hosts) || 'none'}. ${others} A closed host answers 403. Do not look for a way around it: ask the user to run \`agor-sandbox allow HOST:PORT\` on the host, and then try again.`,
    ...(plan.gate.ask
      ? [
          `A connection to ${listed(plan.gate.ask)} asks the user by itself, and waits up to two minutes for the answer. So just try, with a time limit longer than that.${plan.gate.ask.includes('*') ? ' `*` is any public name.' : ''}`,
        ]
      : []),
    'You can install a tool in your home folder, as with `npm install -g --prefix ~/.local`. If a program, a file of /etc or a variable of the host is missing, ask the user to add it to the settings of agor-sandbox, as `toolchain`, `mount`, `home` or `env`.',
    ports.length > 0
      ? `While this sandbox lives, the user can open ${ports.map(({ port, url }) => `your port ${port} at ${url}`).join(', and ')}.`
      : 'The user cannot open a server that you start, unless they set `publish` to its port.',
    ...aboutApp(plan, stateDir),
    ...(plan.hide
      ? [`Files that match ${listed(plan.hide.globs)} are hidden: they look empty, and cannot be changed.`]
      : []),
    ...aboutGit(plan, stateDir),
  ];
  const services = plan.files[contextFile(plan.runDir)];
  return `## Your sandbox\n\n${lines.map((line) => `- ${line}\n`).join('')}${services ? `\n${services}` : ''}`;
}
