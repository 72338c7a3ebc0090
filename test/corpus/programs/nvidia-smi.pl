#!/usr/bin/perl
# Answers any query for one GPU from the file `gpu`, and lists the processes that really hold its device file.
use strict;
my $folder = $0 =~ s{/bin/nvidia-smi$}{}r;
open my $file, '<', "$folder/gpu" or die $!;
my %gpu = map { chomp; split / /, $_, 2 } <$file>;

sub row { print join(', ', map { $gpu{$_} // '[N/A]' } split /,/, shift), "\n" }

if ("@ARGV" =~ /--query-compute-apps=(\S+)/) {
  my $fields = $1;
  my %holders = map { m{/proc/(\d+)}, 1 } grep { readlink eq "$folder/dev/nvidia0" } glob '/proc/[0-9]*/fd/*';
  $gpu{pid} = $_, row($fields) for keys %holders;
} else {
  row("@ARGV" =~ /--query-gpu=(\S+)/ ? $1 : 'index,name,utilization.gpu,memory.used');
}
