# Stands outside a test host, and is its /proc/stat: a pipe that, whenever the probe opens it, is given the CPU time that
# the host's processes have really used. Their real disk traffic goes into diskstats, which the probe reads next.
use strict;
my ($proc, $folder) = @ARGV;
$SIG{PIPE} = 'IGNORE';

sub text { open my $file, '<', shift or return ''; local $/; <$file> // '' }

# Each figure includes the children that a process has waited for. If one ends meanwhile, it may have been missed.
sub used {
  for (1 .. 20) {
    my ($ticks, $bytes, $whole) = (0, 0, 1);
    for my $process (glob "$proc/[0-9]*") {
      my @fields = split ' ', text("$process/stat") =~ s/.*\) //sr;
      $whole = 0 unless @fields;
      $ticks += $_ for @fields[11 .. 14];
      $bytes += $_ for text("$process/io") =~ /^(?:read|write)_bytes: (\d+)/gm;
    }
    return ($ticks, $bytes) if $whole;
  }
  die "the host's processes never stood still\n";
}

my @total = (1, 0);
my @last = used();
while (open my $stat, '>', "$folder/meter") {
  my @now = used();
  $total[$_] += $now[$_] > $last[$_] ? $now[$_] - $last[$_] : 0 for 0, 1;
  @last = @now;
  open my $disks, '+<', "$folder/diskstats" or die $!;
  printf $disks "8 0 sda 0 0 %d 0 0 0 0 0 0 0 0\n", $total[1] / 512;
  close $disks;
  print $stat "cpu  $total[0] 0 0 1000 0 0 0 0 0 0\n";
  close $stat;
  select undef, undef, undef, 0.05;
}
