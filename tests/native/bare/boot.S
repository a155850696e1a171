// A boot sector: loads the rest of the disk, enters 64-bit mode with AVX-512 on, and calls Main.
        .code16
        .globl _start
_start: cli
        xor %ax, %ax
        mov %ax, %ds
        mov %ax, %es
        mov %ax, %ss
        mov $0x7c00, %sp
        mov $request, %si
        mov $0x42, %ah
        int $0x13
        mov $2, %al                     // Addresses past 1 MiB.
        out %al, $0x92
        cld                             // One 2 MiB page, mapped to itself.
        mov $0x1000, %di
        mov $0x3000, %cx
        xor %al, %al
        rep stosb
        movl $0x2003, 0x1000
        movl $0x3003, 0x2000
        movl $0x83, 0x3000
        mov $0x1000, %eax
        mov %eax, %cr3
        mov $0x40620, %eax              // PAE, SSE and XSAVE.
        mov %eax, %cr4
        mov $0xc0000080, %ecx           // Long mode.
        rdmsr
        or $0x100, %eax
        wrmsr
        lgdt table
        mov $0x80000033, %eax           // Paging, protection and the FPU.
        mov %eax, %cr0
        ljmp $8, $wide

        .code64
wide:   mov $0x200000, %rsp
        xor %ecx, %ecx
        xor %edx, %edx
        mov $0xe7, %eax                 // All the vector registers.
        xsetbv
        call Main

request: .word 16, 120, 0x7e00, 0       // 120 sectors,
        .quad 1                         // from the second.
segments: .quad 0, 0x00209a0000000000
table:  .word 15
        .long segments
        .org 510
        .word 0xaa55
