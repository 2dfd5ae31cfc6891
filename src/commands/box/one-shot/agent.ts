import { writeFileSync } from 'node:fs';
import { briefingOf } from '../../../agents/briefing.ts';
import { prepareState, stateFolder, stateMounts, stateVariables, withBranchLock } from '../../../agents/folder.ts';
import { showHomePaths } from '../../../agents/folder-home.ts';
import { giveInstructions } from '../../../agents/instructions.ts';
import { openCodeEnv } from '../../../agents/opencode-provider.ts';
import { directTool, firstRunFiles, shellLogin, withoutOwnSandbox } from '../../../agents/shell.ts';
import { findProgram } from '../../../agor/programs.ts';
import { warn } from '../../../base/output.ts';
import type { Entrance } from '../../../boxes/command.ts';
import { hostUser } from '../../../boxes/host-user.ts';
import type { BoxFindings } from '../../../boxes/site.ts';
import type { PublishedPort } from '../../../gate/publish.ts';
import { listLeases } from '../../../lease/lease.ts';
import { contextFile } from '../../../model/layout.ts';
import type { SandboxSpec } from '../../../sandbox/open.ts';
import type { Foreground } from '../../foreground/foreground.ts';

const GUEST_BIN = '~/.agor-sandbox/bin';

/** What `run` adds when its command is a known agent. Undefined for any other. */
export function agentIn(findings: BoxFindings, command: string[]) {
  const [name = ''] = command;
  const direct = directTool(name);
  if (!direct) return undefined;
  const { settings, backend, workspace } = findings;
  const { stateDir } = settings;
  const { hosts, env } = direct;
  const program = findProgram(name);
  const login = shellLogin(direct, settings);
  const isTranslated = settings.usaiFor.some((tool) => tool === direct.name);
  // Agor's users have ids, so no name of this form is one of theirs.
  const user = `shell:${hostUser()}`;
  const folderAt = (index: number) => stateFolder(stateDir, user, workspace.worktree, index);

  return {
    tool: direct.name,
    firstFolder: folderAt(0),

    /** `lease` must put the folder into a lease, which keeps other runs out of it. */
    withState: <T>(lease: (state: string) => Promise<T>) =>
      withBranchLock(stateDir, workspace.worktree, async () => {
        const taken = listLeases(stateDir).leases.map((each) => each.stateFolder);
        let index = 0;
        while (taken.includes(folderAt(index))) index++;
        if (index > 0)
          warn('an agent is already at work here, so this one keeps its conversations apart from that one.');
        const leased = await lease(folderAt(index));
        prepareState(stateDir, folderAt(index), user, workspace.worktree);
        return leased;
      }),

    spec: (spec: SandboxSpec, state: string): SandboxSpec => ({
      ...spec,
      mounts: [
        ...(spec.mounts ?? []),
        ...stateMounts(state),
        ...(program?.paths ?? []).map((path) => ({ path, readOnly: true })),
      ],
      allow: [
        ...(spec.allow ?? []),
        ...(isTranslated ? [] : [...hosts, ...direct.loginHosts]).map((host) => ({ host })),
      ],
      env: { ...spec.env, ...stateVariables(state), ...env },
      homeFiles: [...(spec.homeFiles ?? []), ...firstRunFiles(direct, state, isTranslated || login.secrets.length > 0)],
      trusted: [["the agent's program", program?.file]],
    }),

    async job({ plan }: Entrance, state: string, ports: PublishedPort[]): Promise<Partial<Foreground>> {
      const { runDir } = plan;
      const briefing = briefingOf(plan, settings, ports);
      writeFileSync(contextFile(runDir), briefing);
      showHomePaths(state, settings);
      const request = { tool: direct.name, state, plan, workspace, briefing };
      const { links, binds } = await giveInstructions(request, settings, backend.hidesFolders);
      if (program) links.push({ path: `${GUEST_BIN}/${name}`, target: plan.copies[program.file] ?? program.file });
      const own = name === 'opencode' ? await openCodeEnv(settings, backend, contextFile(runDir), warn) : {};
      return {
        command: withoutOwnSandbox(command, settings),
        variables: { ...login.variables, ...own },
        fromPayload: login.secrets,
        hidden: login.secrets.map(({ value }) => value),
        extras: { links, path: [GUEST_BIN] },
        binds,
      };
    },
  };
}
