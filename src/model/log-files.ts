import { join } from 'node:path';
import { listDir } from '../base/files.ts';

export interface LogFile {
  path: string;
  startedAt: number;
  /** The launcher's process id. */
  pid: number;
  /** The task id, or the command for a launch that has none. */
  label: string;
}

export function newLogPath(stateDir: string, label: string): string {
  return join(stateDir, 'logs', `${Date.now()}.${process.pid}.${label.replace(/[^\w.-]/g, '_').slice(0, 100)}.log`);
}

/** Oldest first. */
export function listLogs(stateDir: string): LogFile[] {
  const folder = join(stateDir, 'logs');
  return listDir(folder)
    .flatMap((name) => {
      const [, startedAt, pid, label] = /^(\d+)\.(\d+)\.(.*)\.log$/.exec(name) ?? [];
      return label === undefined
        ? []
        : { path: join(folder, name), startedAt: Number(startedAt), pid: Number(pid), label };
    })
    .sort((a, b) => a.startedAt - b.startedAt);
}
