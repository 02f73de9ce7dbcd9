import type { ConnectionOptions } from '../options.ts';

export const MOST_REPLICAS = 2 ** 31 - 1;

export interface SetOptions extends ConnectionOptions {
  min: number;
  max: number;
  cpuPercent: number;
}

export interface ListOptions extends ConnectionOptions {
  output: 'table' | 'json';
}

export interface ScaleOptions extends ConnectionOptions {
  replicas?: number;
  wait?: boolean;
  for?: number;
  release?: boolean;
}
