import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { PACKAGE_ROOT } from '../../sandbox/paths.ts';

interface Alert {
  alert: string;
  expr: string;
  labels: Record<string, string>;
  annotations: { summary: string };
}

const FOLDER = join(PACKAGE_ROOT, 'deploy/zonegate/monitoring');

export const ALERTS_FILE = join(FOLDER, 'alerts.yaml');
export const ALERTS: Alert[] = parse(readFileSync(ALERTS_FILE, 'utf8')).groups[0].rules;
export const DASHBOARD = JSON.parse(readFileSync(join(FOLDER, 'dashboard.json'), 'utf8'));
